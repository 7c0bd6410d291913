"""Timing helpers."""

import asyncio
import gc
import random
import statistics
import time

import psutil

missed = []


def median_ms(function, count):
    samples = []
    for _ in range(count):
        started = time.perf_counter()
        function()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples) * 1000


async def async_median_ms(function, count):
    samples = []
    for _ in range(count):
        started = time.perf_counter()
        await function()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples) * 1000


async def per_second(function, in_flight, each):
    async def caller():
        for _ in range(each):
            await function()

    started = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(in_flight)))
    return in_flight * each / (time.perf_counter() - started)


async def in_rounds(contenders, rounds):
    """Each contender's median over interleaved rounds, so that drift in the machine hits all."""
    results = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            gc.collect()
            result = contender()
            results[name].append(await result if asyncio.iscoroutine(result) else result)
    return {name: statistics.median(values[1:]) for name, values in results.items()}


def descendants_mb():
    children = psutil.Process().children(recursive=True)
    return sum(child.memory_full_info().pss for child in children) / 1e6


def timesheet(count):
    chance = random.Random(count)
    return [
        {
            "employee": f"E{chance.randrange(200):03}",
            "date": f"2026-11-{chance.randrange(1, 31):02}",
            "hours": chance.randrange(1, 48) / 4,
            "project": chance.choice(["warehouse", "delivery", "front desk", "inventory"]),
        }
        for _ in range(count)
    ]


def report(work, ours, peer, theirs, unit, target=None):
    """A ratio above 1 is in Plugbay's favour. A row with no target is for information."""
    ratio = ours / theirs if unit == "/s" else theirs / ours
    verdict = "" if target is None else f"{target:.2g}x " + ("met" if ratio >= target else "MISSED")
    missed.extend([work] * verdict.endswith("MISSED"))
    digits = ",.0f" if unit == "/s" else ".3g" if max(ours, theirs) < 1000 else ".0f"
    figures = f"{ours:{digits}} {unit} | {peer} | {theirs:{digits}} {unit}"
    print(f"| {work} | {figures} | {ratio:.2f}x | {verdict} |", flush=True)


def equal(result, expected):
    assert result == expected, result
