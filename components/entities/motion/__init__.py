"""The true motion of local entities. Only the functions of this package write it, from inside kernels.

The one exception is `LocalEntities.set_stationary_parts`, which restores `set_fields` after a set.

Each entity has one of three modes, which determines its motion between sets. A frozen entity keeps its mode.

- `STRAIGHT`, after `velocity_ecef_mps` is set: it moves by its ECEF velocity and acceleration.
- `COURSE`, after any other spawn, or after `speed_mps`, `climb_mps` or `velocity_ned_mps` is set: it moves straight for
  100 to 200 m, and is then put back on its course over the curved earth.
- `TRACKED`, after repeated positions without a velocity whose differences agree: it moves by the estimated velocity and
  acceleration. After 1.5 of their intervals and 0.1 s with no position, it is `STRAIGHT` and at rest at the last.

Heights, velocities and attitudes that are set repeatedly get estimated rates too, without a change of mode. A field
with an estimated rate is "held": it reads as last set, and a set that omits it keeps that value. A field that is set
between two frames is valid at the second. An estimate never feeds back into a field that the sets omit: a coordinate
that was never set keeps its previous rate, and the rate about the axis of an omitted angle stays as given.
"""
