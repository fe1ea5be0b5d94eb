import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from disworld.protocol.spatial import Motion, rotations
from disworld.protocol.spatial.dead_reckoning import Kinematics


def build_motion(
    algorithm, location=(0, 0, 0), velocity=(0, 0, 0), acceleration=(0, 0, 0), angles=(0, 0, 0), rates=(0, 0, 0)
):
    vectors = (np.array(vector, float)[:, None] for vector in (location, velocity, acceleration, angles, rates))
    return Motion.from_kinematics(Kinematics(np.array([algorithm]), *vectors))


def predict_pose(motion, seconds):
    seconds = np.array([seconds], float)
    angles_rad = rotations.to_euler(motion.predict_attitude(seconds))[:, 0]
    return motion.predict_location(seconds)[:, 0], np.degrees(angles_rad)


INITIAL_ANGLES_DEG = (15, 20, 25)
ALGORITHM_3_ANGLES_DEG = (64.317053, 14.835820, 72.502293)
ALGORITHM_7_ANGLES_DEG = (-23.067361, -8.680509, -10.860077)


@pytest.mark.parametrize(
    ("algorithm", "location", "angles"),
    [
        (2, (-6378122, 12.5, 10), INITIAL_ANGLES_DEG),
        (3, (-6378122, 12.5, 10), ALGORITHM_3_ANGLES_DEG),
        (4, (-6378132, 1.875, -1.25), ALGORITHM_3_ANGLES_DEG),
        (5, (-6378132, 1.875, -1.25), INITIAL_ANGLES_DEG),
        (6, (6378157.129359, 18.062993, 28.852510), INITIAL_ANGLES_DEG),
        (7, (6378156.774243, 18.747821, 28.735510), ALGORITHM_7_ANGLES_DEG),
        (8, (6378144.032817, 10.459626, 18.323444), ALGORITHM_7_ANGLES_DEG),
        (9, (6378144.462535, 9.621890, 18.472121), INITIAL_ANGLES_DEG),
    ],
)
def test_published_vectors(algorithm, location, angles):
    sign = 1 if algorithm < 6 else -1
    start = -sign * np.array([6378137, 5, 10])
    motion = build_motion(
        algorithm, start, (30, 35, 40), (-80, -85, -90), np.radians(INITIAL_ANGLES_DEG), sign * np.radians([60, 65, 70])
    )
    actual_location, actual_angles = predict_pose(motion, 0.5)
    assert actual_location == pytest.approx(location, abs=1e-6, rel=0)
    assert actual_angles == pytest.approx(angles, abs=1e-6)


@pytest.mark.parametrize("algorithm", [0, 1, 10, 255])
def test_static_and_unknown_algorithms_do_not_move(algorithm):
    location, angles = predict_pose(build_motion(algorithm, (1, 2, 3), (9, 9, 9), (9, 9, 9), (0, 0, 0), (1, 1, 1)), 5)
    assert location.tolist() == [1, 2, 3]
    assert angles == pytest.approx([0, 0, 0], abs=1e-12)


@pytest.mark.parametrize("yaw_rate", [0, 1e-9, 1e-300])
def test_algorithm_8_with_near_zero_rotation(yaw_rate):
    motion = build_motion(8, velocity=(10, 0, 0), acceleration=(2, 0, 0), rates=(0, 0, yaw_rate))
    assert predict_pose(motion, 2)[0] == pytest.approx([24, 0, 0], abs=1e-6)


def test_algorithm_7_flies_a_quarter_circle():
    location, angles = predict_pose(build_motion(7, velocity=(100, 0, 0), rates=(0, 0, 0.1)), 15.708)
    assert location == pytest.approx([1000, 1000, 0], abs=0.01)
    assert angles[0] == pytest.approx(90, abs=0.001)


def build_random_kinematics(count, seed):
    rng = np.random.default_rng(seed)
    return Kinematics(
        algorithm=np.arange(count) % 9 + 1,
        location_ecef_m=rng.normal(0, 4e6, (3, count)),
        velocity_mps=rng.normal(0, 200, (3, count)),
        acceleration_mps2=rng.normal(0, 20, (3, count)),
        orientation_ecef_rad=rng.uniform(-1, 1, (3, count)) * [[np.pi], [np.pi / 2], [np.pi]],
        angular_velocity_radps=rng.normal(0, 1, (3, count)) * 10 ** rng.uniform(-7, 0, count),
    )


def integrate(algorithm, velocity, acceleration, angles, rates, seconds):
    """Return the displacement, velocity and body-to-world matrix, from the algorithm's differential equations."""
    if algorithm == 1:
        velocity = np.zeros(3)
    if algorithm not in (4, 5, 8, 9):
        acceleration = np.zeros(3)
    if algorithm not in (3, 4, 7, 8):
        rates = np.zeros(3)
    x, y, z = rates
    skew_matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])

    def compute_derivative(t, state):
        to_world = state[3:].reshape(3, 3)
        speed = velocity + acceleration * t
        return np.concatenate([to_world @ speed if algorithm >= 6 else speed, (to_world @ skew_matrix).ravel()])

    start = np.concatenate([np.zeros(3), Rotation.from_euler("ZYX", angles).as_matrix().ravel()])
    end = solve_ivp(compute_derivative, (0, seconds), start, method="DOP853", rtol=1e-11, atol=1e-11).y[:, -1]
    return end[:3], compute_derivative(seconds, end)[:3], end[3:].reshape(3, 3)


def test_random_states_agree_with_an_ode_solver():
    kinematics = build_random_kinematics(180, seed=3)
    seconds = np.full(180, 10.0)
    motion = Motion.from_kinematics(kinematics)
    displacements = motion.predict_location(seconds) - kinematics.location_ecef_m
    velocities = motion.predict_velocity(seconds)
    attitudes = Rotation.from_euler("ZYX", rotations.to_euler(motion.predict_attitude(seconds)).T)
    for row, algorithm in enumerate(kinematics.algorithm):
        displacement, velocity, matrix = integrate(algorithm, *(field[:, row] for field in kinematics[2:]), 10)
        assert displacements[:, row] == pytest.approx(displacement, abs=1e-5, rel=0)
        assert velocities[:, row] == pytest.approx(velocity, abs=1e-6)
        assert np.degrees((attitudes[row].inv() * Rotation.from_matrix(matrix)).magnitude()) < 1e-6


@pytest.mark.parametrize("algorithm", [4, 5, 8, 9])
def test_sent_kinematics_start_on_the_true_path_in_any_axes(algorithm):
    true_motion = Motion.from_kinematics(build_random_kinematics(50, seed=4)._replace(algorithm=np.full(50, 4)))
    dr_model = Motion.from_kinematics(true_motion.to_kinematics(np.full(50, algorithm)))
    seconds = np.full(50, 1e-4)
    np.testing.assert_allclose(
        dr_model.predict_velocity(seconds), true_motion.predict_velocity(seconds), atol=1e-4, rtol=0
    )
