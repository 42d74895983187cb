"""Finding the group sds in a user's program, which a joint mode cannot estimate."""

import numpy as np

from bayesclf._base import Array
from bayesclf._core.program import Program

_MOST_SDS, _LEAST_EFFECTS = 4, 3  # in one site


def group_scales(program: Program) -> list[str]:
    """The sites that scale another's effects, as the likelihood's gradient shows.

    Where effects are sd · z, the slope in the sd is z · (the slope in z), times a function of the sd
    alone. Where they are drawn with that sd, the likelihood does not depend on it at all.
    """
    from bayesclf._core.compiled import Compiled

    likelihood, rng = Compiled(program, prior=False, jacobian=False), np.random.default_rng(0)
    places, found = likelihood.places, []
    effects = [at for at in places.values() if len(at) >= _LEAST_EFFECTS]
    for name, own in places.items():
        larger: list[Array] = [at for at in effects if len(at) > len(own)]
        if len(own) > _MOST_SDS or not larger:
            continue
        points = rng.uniform(-0.1, 0.1, (3, likelihood.size))
        points[:, own] = -0.5
        slopes = np.array([likelihood.energy(point)[1] for point in points])
        along = slopes[:, own].sum(axis=1)
        if not along.any():
            found += [name] * bool(np.all(likelihood.sites_at(points[0])[name] > 0))
            continue
        ratios = (np.vecdot(points[:, at], slopes[:, at]) / along for at in larger)
        found += [name] * any(r[0] and np.allclose(r, r[0], rtol=1e-6, atol=0) for r in ratios)
    return found
