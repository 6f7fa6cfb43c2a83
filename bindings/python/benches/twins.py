"""The loops of five of `benches/workloads`, line for line, for Numba to compile."""

import math
from typing import Any

from numba import njit

# Without Python's check for division by zero, which would keep LLVM from vectorizing.
compiled = njit(error_model="numpy")


@compiled
def gravity(bodies: Any, n: int, dt: float) -> None:
    for i in range(n):
        a = bodies[i]
        ax, ay, az = 0.0, 0.0, 0.0
        for j in range(n):
            b = bodies[j]
            dx, dy, dz = b.x - a.x, b.y - a.y, b.z - a.z
            d2 = dx * dx + dy * dy + dz * dz + 0.01
            pull = b.mass / (d2 * math.sqrt(d2))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        a.vx, a.vy, a.vz = a.vx + ax * dt, a.vy + ay * dt, a.vz + az * dt
    for i in range(n):
        a = bodies[i]
        a.x, a.y, a.z = a.x + a.vx * dt, a.y + a.vy * dt, a.z + a.vz * dt


@compiled
def normal_cdf(x: float) -> float:
    k = 1 / (1 + 0.2316419 * abs(x))
    poly = k * (0.319381530 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * math.exp(-0.5 * x * x) * poly
    return 1 - tail if x > 0 else tail


@compiled
def options(options: Any, n: int, rate: float) -> None:
    for i in range(n):
        o = options[i]
        spread = o.vol * math.sqrt(o.years)
        d1 = (math.log(o.spot / o.strike) + (rate + 0.5 * o.vol * o.vol) * o.years) / spread
        discounted = o.strike * math.exp(-rate * o.years)
        call = o.spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        o.price = call if o.is_call else call + discounted - o.spot


@compiled
def escape(samples: Any, n: int, limit: int) -> None:
    for i in range(n):
        s = samples[i]
        x, y, steps = 0.0, 0.0, 0
        while steps < limit and x * x + y * y <= 4:
            x, y = x * x - y * y + s.re, 2 * x * y + s.im
            steps += 1
        s.steps = steps


@compiled
def orders(lines: Any, n: int, from_day: int, discount: int) -> tuple[int, float]:
    total, heaviest = 0, 0.0
    for i in range(n):
        line = lines[i]
        if from_day <= line.ship_day < from_day + 365 and abs(line.discount - discount) <= 1 and line.quantity < 24:
            total += line.cents * line.discount
            if line.weight > heaviest:
                heaviest = line.weight
    return total, heaviest


@compiled
def blend(canvas: Any, layer: Any, n: int, opacity: int) -> None:
    for i in range(n):
        dst, src = canvas[i], layer[i]
        alpha = src.a * opacity >> 8
        dst.r = src.r * alpha + dst.r * (256 - alpha) >> 8
        dst.g = src.g * alpha + dst.g * (256 - alpha) >> 8
        dst.b = src.b * alpha + dst.b * (256 - alpha) >> 8
        dst.a = max(dst.a, alpha)
