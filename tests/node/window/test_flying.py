"""Real key presses fly the aircraft. The node runs on a simulated clock, so the machine's speed has no effect."""

import ctypes
from itertools import pairwise

import pytest

from disworld.components import Autopilot, Controls, FlightData, Properties, State
from disworld.components.exercise import Damage, damage_of
from disworld.node import Node
from disworld.systems.exercise import take_part
from support.display import open_window_harness

SMALL_SIZE = (640, 360)


def create_flight(**initial_state):
    node = Node(offline=True)
    properties = Properties.load()
    controls = Controls(throttle=0.7 if initial_state else 0)
    plane = node.spawn(
        properties, controls, type=properties.type, **{"lat_deg": 40, "lon_deg": -84, "alt_m": 250} | initial_state
    )
    take_part(node)
    return node, plane


@pytest.fixture
def parked(screen):
    node, plane = create_flight()
    with open_window_harness(node, screen, SMALL_SIZE, piloted=plane) as harness:
        yield harness, plane


@pytest.fixture
def airborne(screen):
    node, plane = create_flight(alt_m=300, speed_mps=50)
    with open_window_harness(node, screen, SMALL_SIZE, piloted=plane) as harness:
        yield harness, plane


def test_take_off_and_turn_right(screen, parked):
    harness, plane = parked
    controls = plane[Controls]
    flight_data = plane[FlightData]
    with screen.press_and_hold("e"):
        harness.run_until(lambda: controls.throttle == 1, step_s=0.1)
    harness.run(16)
    assert flight_data.on_ground
    assert flight_data.airspeed_mps > 25
    with screen.press_and_hold("Up"):
        harness.run_until(lambda: controls.alpha_deg > 8)
    harness.run(12)
    assert flight_data.height_m > 15
    with screen.press_and_hold("Right"):
        harness.run_until(lambda: controls.bank_deg > 12)
    harness.run(6)
    assert 15 < plane[State].heading_deg < 90
    assert not harness.window.scene.cockpit.crash_reason


def test_a_tap_moves_each_control_by_one_step(screen, airborne):
    harness, plane = airborne
    controls = plane[Controls]
    screen.press_keys("d", "Up", "Left", "l")
    harness.run_until(lambda: controls.flaps_deg == 20)
    harness.run(1)
    assert controls == Controls(0.65, 4.5, -2, 20)
    screen.press_keys("e", "Down", "Right", "Right", "l", "l", "k", "k", "k")
    harness.run_until(lambda: controls.flaps_deg == 0)
    assert controls == Controls(0.7, 4, 2, 0)


def test_a_held_key_moves_a_control_steadily_to_its_limit(screen, airborne):
    harness, plane = airborne
    banks = []
    with screen.press_and_hold("Left"):
        harness.run_until(lambda: banks.append(plane[Controls].bank_deg) or banks[-1] == -60, step_s=0.05)
    steps = {round(a - b, 3) for a, b in pairwise(banks[:-1])}
    assert steps == {0, 2, 1.5}  # the hold delay, the first step, and then 30° per second


def test_space_fires_while_it_is_held(screen, airborne):
    harness, plane = airborne
    with screen.press_and_hold("space"):
        harness.run_until(lambda: len(harness.window.scene.effects.shots) > 2)
        assert plane[Controls].trigger
    harness.run_until(lambda: not plane[Controls].trigger)


def test_the_autopilot_takes_off_and_a_key_disengages_it(screen, parked):
    harness, plane = parked
    screen.press_keys("a")
    harness.run_until(lambda: Autopilot in plane)
    harness.run(50, step_s=0.25)
    assert plane[FlightData].height_m > 30
    screen.press_keys("Left")
    harness.run_until(lambda: Autopilot not in plane)


def measure_red_fraction(harness):
    red, green, blue = harness.read_pixels()[220:420, 50:110].reshape(-1, 3).T
    return ((red > 1.8 * green) & (red > 1.8 * blue)).mean()


def test_a_stall_and_a_crash_are_shown_and_reset(screen, airborne):
    harness, plane = airborne
    assert measure_red_fraction(harness) == 0
    plane[Controls].alpha_deg = 18
    harness.flush_frames()
    assert measure_red_fraction(harness) > 0.08
    plane[Controls].alpha_deg = -8
    harness.run_until(lambda: harness.window.scene.cockpit.crash_reason, step_s=0.5)
    assert measure_red_fraction(harness) > 0.5
    assert damage_of(plane) == Damage.DESTROYED
    screen.press_keys("e", "n")
    harness.run_until(lambda: "network" in harness.view_state.toggles)
    assert (plane[Controls].throttle, plane[State].speed_mps) == (0, 0)
    assert plane[State].alt_msl_m == pytest.approx(0, abs=0.06)

    screen.press_keys("r")
    harness.run_until(lambda: not harness.window.scene.cockpit.crash_reason)
    assert damage_of(plane) == Damage.NONE
    assert plane[Properties] == Properties.load()
    assert plane[Controls] == Controls(throttle=0.7)
    assert (plane[State].alt_m, plane[State].speed_mps) == pytest.approx((300, 50), abs=1)


def test_a_gentle_landing_is_no_crash():
    node, plane = create_flight(alt_m=12, speed_mps=40)
    plane[Controls].throttle = 0
    plane[Controls].alpha_deg = 5
    with open_window_harness(node, size=SMALL_SIZE, piloted=plane) as harness:
        harness.run_until(lambda: plane[State].speed_mps == 0, step_s=0.5)
        assert plane[FlightData].touchdown_mps > 0
        assert not harness.window.scene.cockpit.crash_reason


def test_tab_and_v_switch_views_and_q_quits(screen, airborne):
    harness, _ = airborne
    for key, mode in (("Tab", "map"), ("Tab", "cockpit"), ("v", "chase"), ("Tab", "map"), ("Tab", "chase")):
        screen.press_keys(key)
        harness.run_until(lambda mode=mode: harness.window.view.mode == mode)
    screen.press_keys("q")
    harness.run_until(lambda: not harness.window.is_open)


def test_a_joystick():
    """SDL's virtual device follows the same code path as a real one: it is added, opened and polled."""
    node, plane = create_flight(alt_m=300, speed_mps=50)
    plane.add(Autopilot(300, 50, 0))
    with open_window_harness(node, size=SMALL_SIZE, piloted=plane) as harness:
        import pygame

        sdl = ctypes.CDLL(pygame.joystick.__file__)
        controls = plane[Controls]
        sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
        device = ctypes.c_void_p(sdl.SDL_JoystickOpen(sdl.SDL_JoystickAttachVirtual(0, 4, 4, 1)))

        def set_input(kind, number, value):
            getattr(sdl, f"SDL_JoystickSetVirtual{kind}")(device, number, value)
            harness.flush_frames()

        harness.flush_frames()
        set_input("Axis", 0, 2000)
        assert Autopilot in plane
        set_input("Axis", 0, 32767)
        set_input("Axis", 1, -32768)
        for lever in (9000, -16384):
            set_input("Axis", 3, lever)
        set_input("Button", 3, 1)
        set_input("Button", 0, 1)
        assert Autopilot not in plane
        assert (controls.bank_deg, controls.alpha_deg, controls.throttle) == pytest.approx((60, -10, 0.75), abs=0.01)
        assert (controls.flaps_deg, controls.trigger) == (20, True)
        set_input("Hat", 0, 1)
        assert controls.throttle == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(("left_trigger_axis", "right_stick_axis"), [(2, 4), (4, 2)], ids=["Xbox", "PlayStation"])
def test_gamepad_triggers_move_the_throttle(left_trigger_axis, right_stick_axis):
    node, plane = create_flight(alt_m=300, speed_mps=50)
    with open_window_harness(node, size=SMALL_SIZE, piloted=plane) as harness:
        import pygame

        sdl = ctypes.CDLL(pygame.joystick.__file__)
        sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
        device_index = sdl.SDL_JoystickAttachVirtual(0, 6, 10, 0)
        device = ctypes.c_void_p(sdl.SDL_JoystickOpen(device_index))
        for axis in (left_trigger_axis, 5):
            sdl.SDL_JoystickSetVirtualAxis(device, axis, -32768)
        harness.flush_frames()

        def set_axis_and_run(axis, value):
            sdl.SDL_JoystickSetVirtualAxis(device, axis, value)
            harness.flush_frames()
            harness.run(2)
            return plane[Controls].throttle

        assert set_axis_and_run(right_stick_axis, 32767) == 0.7
        assert set_axis_and_run(5, 32767) == 1
        assert set_axis_and_run(5, -32768) == 1
        assert set_axis_and_run(left_trigger_axis, 32767) == 0
        sdl.SDL_JoystickDetachVirtual(device_index)
        harness.flush_frames()
        plane[Controls].throttle = 0.5
        harness.run(1)
        assert plane[Controls].throttle == 0.5
