"""Motion-capture files, as different tools would save one performance."""

import numpy as np

CMU_JOINT_NAMES = ("Hips", "Head", "{Side}UpLeg", "{Side}Leg", "{Side}Foot", "{Side}Arm", "{Side}ForeArm", "{Side}Hand")
AXES_BY_UP = {"y": "XYZ", "z": "YZX"}  # the file's names for left, up and ahead


def build_bvh(names=CMU_JOINT_NAMES, *, unit=0.01, up="y", speed_mps=1.2, hop_m=0.0, placed=False, t_pose=False):
    """Return the text of a walk with the arms down and the right elbow at a right angle. The rest pose is a T."""
    time_s = np.arange(61) / 30
    zeros = np.zeros_like(time_s)
    swing_deg = 20 * np.sin(2 * np.pi * time_s) if speed_mps else zeros
    axes = AXES_BY_UP[up]
    lines = ["HIERARCHY"]
    columns = []

    def to_file_axes(numbers):
        return [numbers[axes.index(axis)] / unit for axis in "XYZ"]

    def add_joint(name, offset, angles_deg=(0, 0, 0), position=None):
        position = position or (offset if placed else None)
        channels = ["Xposition", "Yposition", "Zposition"] if position else []
        channels += [f"{axis}rotation" for axis in axes[::-1]]
        lines.extend([f"{'JOINT' if columns else 'ROOT'} {name}", "{", "OFFSET {} {} {}".format(*to_file_axes(offset))])
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        columns.extend(zeros + value for value in (to_file_axes(position) if position else []))
        columns.extend((zeros + value) * (time_s > 0 if t_pose else 1) for value in angles_deg[::-1])

    def close_joints(depth):
        lines.extend(["End Site", "{", "OFFSET 0 0 0", "}", *"}" * depth])

    rise_m = np.maximum(0, hop_m - 4.9 * (time_s - 1) ** 2)
    add_joint(names[0], (0, 0, 0), position=(zeros, 0.93 + rise_m, speed_mps * time_s))
    add_joint(names[1], (0, 0.6, 0))
    close_joints(1)
    for side, sign in (("Left", 1), ("Right", -1)):
        hip, knee, ankle, shoulder, elbow, wrist = (name.format(Side=side, s=side[0].lower()) for name in names[2:])
        add_joint(hip, (0.1 * sign, 0, 0), (-sign * swing_deg, 0, 0))
        add_joint(knee, (0, -0.43, 0), (10, 0, 0))
        add_joint(ankle, (0, -0.42, 0))
        close_joints(3)
        add_joint(shoulder, (0.2 * sign, 0.5, 0), (0, 0, -90 * sign))
        add_joint(elbow, (0.3 * sign, 0, 0), (0, 90 * (sign < 0), 0))
        add_joint(wrist, (0.3 * sign, 0, 0))
        close_joints(3)
    frames = [" ".join(f"{value:.6f}" for value in frame) for frame in np.array(columns).T]
    return "\n".join([*lines, "}", "MOTION", "Frames: 61", "Frame Time: 0.0333333", *frames, ""])
