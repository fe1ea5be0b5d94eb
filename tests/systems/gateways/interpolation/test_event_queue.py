import numpy as np

from disworld.systems.gateways.interpolation.event_queue import EventQueue


def test_entries_pop_in_the_order_of_a_sorted_list():
    rng = np.random.default_rng(1)
    queue = EventQueue()
    pending = []
    added_count = 0
    for now in range(300):
        due_at = now + rng.integers(-2, 40, rng.choice([0, 1, 5, 200])).astype(float)
        numbers = added_count + np.arange(len(due_at))
        added_count += len(due_at)
        queue.add_entries(due_at, numbers, np.array([numbers, -numbers]))
        pending = sorted([*pending, *zip(due_at.tolist(), numbers.tolist(), strict=True)])
        assert (len(queue), queue.next_due_at) == (len(pending), pending[0][0] if pending else np.inf)

        expected = [number for time, number in pending if time <= now]
        pending = [(time, number) for time, number in pending if time > now]
        popped = [(scalars.tolist(), (-pairs[1]).tolist()) for scalars, pairs in queue.pop_due(now)]
        assert popped == ([(expected, expected)] if expected else [])
