"""Reads a BVH motion-capture file into the position and attitude of each joint in every frame."""

import re
import warnings
from array import array
from collections.abc import Iterator
from importlib.util import find_spec
from io import TextIOWrapper
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ...components.extras import build_missing_extra_error
from ...components.input_limits import FileLimits, open_limited
from ...protocol.arrays import Floats
from ...protocol.spatial import rotations

_FILE_LIMITS = FileLimits(max_bytes=1_000_000_000, max_lines=2_000_000)
_MAX_HEADER_CHARS = 1_000_000
_MAX_JOINTS = 500
_MAX_JOINT_FRAMES = 50_000_000
_IDENTITY_ROTATION = np.array([1.0, 0.0, 0.0, 0.0])


class BvhJoint(NamedTuple):
    """A joint's global motion, in the file's axes and units. The last axis of each array is the frame."""

    name: str
    parent: "BvhJoint | None"
    position: Floats  # (3, n)
    attitude: Floats  # (4, n) quaternions


def read_bvh(path: str | PathLike[str]) -> tuple[list[BvhJoint], float]:
    """Return the joints, parents first, and the seconds from one frame to the next.

    Raises:
        ValueError: if the file is malformed or exceeds a limit. The caller adds the file's name.
    """
    with open_limited(path, _FILE_LIMITS) as stream, TextIOWrapper(stream, "utf-8-sig", "replace") as lines:
        header = _read_header(lines)
        parsed = _parse_hierarchy("\n".join(filter(None, header)))
        if not 1e-4 <= parsed.FrameTime <= 10:
            raise ValueError(f"its Frame Time must be from 0.0001 to 10 seconds, not {parsed.FrameTime:g}")
        channel_counts = [len(joint.Channels) for joint, _, _ in parsed.Root.layout()]
        channels = _read_channels(lines, len(header) + 1, channel_counts, parsed.FrameCount)
        return list(_iter_joints(parsed.Root, None, iter(channels), channels.shape[1])), parsed.FrameTime


def _read_header(lines: Iterator[str]) -> list[str]:
    """Return the lines up to and including Frame Time, with their words separated by single spaces."""
    header = []
    char_count = 0
    joint_count = 0
    for line in lines:
        char_count += len(line)
        if char_count > _MAX_HEADER_CHARS:
            raise ValueError(f"it has no Frame Time line within the limit of {_MAX_HEADER_CHARS:,} characters")
        text = " ".join(line.split())
        header.append(text)
        if text.startswith(("ROOT", "JOINT")):
            joint_count += 1
        if joint_count > _MAX_JOINTS:
            raise ValueError(f"it has more than the limit of {_MAX_JOINTS} joints")
        if text.startswith("Frame Time:"):
            if any("HIERARCHY" in header_line for header_line in header):
                return header
            break
    raise ValueError("this is not a BVH file in UTF-8: it needs HIERARCHY, and a Frame Time line after MOTION")


def _parse_hierarchy(text: str) -> Any:
    """Parse the header `text` into a `bvhio` container. Raise `ImportError` if the `bvh` extra is missing."""
    if not find_spec("bvhio"):
        raise build_missing_extra_error("reading BVH on Python 3.14 or newer", "bvh")
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):  # raised by bvhio's imports
        import bvhio  # type: ignore[import-untyped, import-not-found, unused-ignore]

    # bvhio reads only a file, in the locale's encoding, and loops forever on a truncated one.
    with TemporaryDirectory() as directory:
        header_path = Path(directory) / "hierarchy.bvh"
        header_path.write_text(text + "\nend" * 4, encoding="ascii", errors="replace")
        try:
            return bvhio.readAsBvh(str(header_path), loadKeyFrames=False)
        except SyntaxError as error:
            raise ValueError(f"{error.msg}, at {str(error.text).strip()[:60]!r}") from None
        except (IndexError, RecursionError):
            raise ValueError("a joint has no name, or the joints are nested too deeply") from None


def _read_channels(
    lines: Iterator[str], first_line_number: int, channel_counts: list[int], declared_frame_count: int
) -> Floats:
    """Return the motion, with a row for each channel. `channel_counts` has an item for each joint."""
    channel_count = sum(channel_counts)
    max_frames = _MAX_JOINT_FRAMES // len(channel_counts)
    limit_message = f"it has more than the limit of {max_frames:,} frames for {len(channel_counts)} joints"
    if declared_frame_count > max_frames:
        raise ValueError(limit_message)
    motion = array("d")
    frame_count = 0
    for line_number, line in enumerate(lines, first_line_number):
        if line.isspace():
            continue
        try:
            values = np.array(line.split(), np.float64)
        except ValueError as error:
            raise ValueError(f"line {line_number}: {error!s:.100}") from None
        if len(values) != channel_count or not (np.abs(values) < 1e9).all():
            raise ValueError(
                f"line {line_number} has {len(values)} values, and needs {channel_count} that are all finite"
            )
        motion.frombytes(values.tobytes())
        frame_count += 1
        if frame_count > max_frames:
            raise ValueError(limit_message)
    if frame_count < max(1, declared_frame_count - 1):  # some exporters declare one frame too many
        raise ValueError(f"it has {frame_count} frames of motion, but its header declares {declared_frame_count}")
    return np.frombuffer(motion).reshape(frame_count, channel_count).T


def _iter_joints(
    node: Any, parent: BvhJoint | None, channels: Iterator[Floats], frame_count: int
) -> Iterator[BvhJoint]:
    """Apply forward kinematics to the `bvhio` joint `node` and its descendants, which consume `channels` in order."""
    position = np.outer(list(node.Offset), np.ones(frame_count))
    attitude = np.outer(_IDENTITY_ROTATION, np.ones(frame_count))
    for name in node.Channels:
        if not re.fullmatch(r"[xyz](position|rotation)", name, re.IGNORECASE):
            raise ValueError(f"the joint {node.Name} has the unknown channel {name!r}")
        axis = "xyz".index(name[0].lower())
        values = next(channels)
        if name.lower().endswith("position"):
            position[axis] = values
        else:
            attitude = rotations.apply_turn(attitude, np.outer(np.eye(3)[axis], np.radians(values)))
    if parent:
        position = parent.position + rotations.rotate(parent.attitude, position)
        attitude = rotations.compose(parent.attitude, attitude)
    joint = BvhJoint(node.Name, parent, position, attitude)
    yield joint
    for child in node.Children:
        yield from _iter_joints(child, joint, channels, frame_count)
