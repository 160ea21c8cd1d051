from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from sdre_id.linalg import single_thread

POOLS = ThreadpoolController().select(prefix="libscipy_openblas")


def threads():
    """Only the pools of NumPy and SciPy are ours to limit, and slycot's has the same prefix."""
    return {pool.num_threads for pool in POOLS.lib_controllers if "slycot" not in pool.filepath}


@pytest.mark.skipif(not threads(), reason="NumPy and SciPy don't use their own OpenBLAS here")
def test_limit_nests_and_is_undone():
    def inside(_):
        with single_thread():
            with single_thread():
                pass
            return threads()

    with POOLS.limit(limits=2):
        assert inside(0) == {1}
        with pytest.raises(ZeroDivisionError), single_thread():
            divmod(1, 0)
        assert threads() == {2}
    before = threads()
    with ThreadPoolExecutor(4) as executor:
        assert {1} in list(executor.map(inside, range(200)))
    assert threads() == before
