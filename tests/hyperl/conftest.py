import pytest

from sdre_id import Library, Problem, Term


@pytest.fixture
def scalar():
    """x' = a x + u with a in [−1, 1], whose best feedback depends on a."""
    library = Library([Term("a", A=[[1]])], states=1)

    def make_plant(problem):
        a = problem.coefficients["a"]
        return lambda x, u: x + 0.1 * (a * x + u)

    options = {"limits": (-6, 6), "ranges": {"a": (-1, 1)}, "make_plant": make_plant}
    return Problem(library, {"a": 1}, B=[1], x0=[1], Q=1, R=0.2, dt=0.1, t_end=1.5, **options)


@pytest.fixture
def tiny():
    """Settings for a run of a fraction of a second."""
    schedule = {"episodes": 12, "warmup": 3, "parallel": 2, "evaluate_every": 5, "evaluations": 2}
    sizes = {"updates": 3, "batch": 16, "groups": 4, "hidden": 8, "generated": 8, "buffer": 100}
    return schedule | sizes | {"progress": False}
