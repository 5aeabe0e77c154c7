import random

import pytest
import simpy

from mgsim.system.interconnect.flows import Channel, FlowScheduler, Route


def channel(rate=1.0):
    return Channel("a", "b", "nvlink", rate, 0)


def route(*channels, latency_ps=0, **limit):
    return Route([(each, 1.0) for each in channels], latency_ps, **limit)


def end_times(transfers):
    """Runs (start, route, nbytes) transfers."""
    env = simpy.Environment()
    flows = FlowScheduler(env)

    def transfer(start, path, nbytes):
        yield env.timeout(start)
        yield flows.start(path, nbytes)
        return env.now

    processes = [env.process(transfer(*each)) for each in transfers]
    env.run()
    return [process.value for process in processes]


def test_a_lone_flow_takes_its_latency_plus_its_size_over_the_slowest_channel():
    assert end_times([(5, route(channel(4), channel(2), latency_ps=30), 1000)]) == [535]


def test_an_empty_flow_takes_the_latency():
    assert end_times([(0, route(channel(), latency_ps=30), 0)]) == [30]


def test_rates_change_as_flows_come_and_go():
    shared = route(channel())
    assert end_times([(0, shared, 1000), (200, shared, 300)]) == [1300, 800]


def test_what_a_flow_cannot_use_goes_to_the_others():
    wide, narrow = channel(10), channel(2)
    assert end_times([(0, route(wide, narrow), 2000), (0, route(wide), 8000)]) == [1000, 1000]


def test_a_channel_records_its_bytes_and_busy_periods():
    link = channel()
    end_times([(0, route(link), 100), (50, route(link), 100), (500, route(link), 10)])
    assert (link.nbytes, link.busy_ps) == (210, [(0, 200), (500, 510)])


def plain_end_times(transfers):
    """The same model with no short cuts: every rate is worked out again at every change."""
    left = {n: float(nbytes) for n, (_, _, nbytes) in enumerate(transfers)}
    now, ends = 0.0, {}
    while left:
        rates = {n: 0.0 for n in left if transfers[n][0] <= now + 1e-6}
        rising = set(rates)
        while rising:
            room = [(transfers[n][1].rate - rates[n], {n}) for n in rising]
            for link in {link for n in rising for link, _ in transfers[n][1].shares}:
                shares = {n: share for n in rates for other, share in transfers[n][1].shares if other is link}
                spare = link.rate - sum(share * rates[n] for n, share in shares.items())
                room.append((spare / sum(shares[n] for n in rising & set(shares)), set(shares)))
            step, stopped = min(room, key=lambda pair: pair[0])
            rates |= {n: rates[n] + step for n in rising}
            rising -= stopped
        step = min([left[n] / rates[n] for n in rates] + [transfers[n][0] - now for n in left if n not in rates])
        now += step
        for n in rates:
            left[n] -= rates[n] * step
            if left[n] < 1e-3:
                ends[n] = now
                del left[n]
    return [ends[n] for n in range(len(transfers))]


@pytest.mark.parametrize("seed", range(25))
def test_sharing_is_max_min_fair(seed):
    rng = random.Random(seed)
    links = [channel(rng.choice([1, 2, 5])) for _ in range(6)]
    transfers = [
        (
            rng.randrange(4) * 300_000,
            Route(
                [(link, rng.choice([1, 1, 0.5])) for link in rng.sample(links, rng.randint(1, 3))],
                0,
                rng.uniform(0.3, 6),
            ),
            rng.randrange(1, 10**6),
        )
        for _ in range(14)
    ]
    assert end_times(transfers) == pytest.approx(plain_end_times(transfers), abs=50)
