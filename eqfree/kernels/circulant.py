"""Exact stationary Gaussian sequences by circulant embedding (Davies and Harte, 1987)."""

from collections.abc import Callable
from typing import Self

import attrs
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from eqfree.core.arrays import FloatArray, RngLike
from eqfree.core.errors import InputError
from eqfree.core.seeds import draw_entropy, stream_key
from eqfree.kernels.jit import kernel
from eqfree.kernels.streams import LANES, NOISE, fill_normals, new_states, seed_lanes
from eqfree.kernels.threads import map_threads

ComplexArray = NDArray[np.complex128]
# Given the number of a block and a count, returns that many standard normals.
Normals = Callable[[int, int], FloatArray]

MOST_VALUES = 2**28
# A block of this many normals, with its transform, stays in the second-level cache.
BLOCK = 2**15
# A transform that outgrows the cache is split into rows of this length, and columns.
ROW = 1024
LONGEST_WHOLE = 2**15
STRIP = 16
# Threads pay for their start on jobs of this many values.
THREADED_VALUES = 2**17


def normal_source(rng: RngLike) -> Normals:
    """Return normals that depend on ``rng`` and the block's number, not on the thread."""
    key = stream_key(draw_entropy(rng))

    def normals(block: int, count: int) -> FloatArray:
        states = new_states()
        seed_lanes(states, key, np.arange(block * LANES, (block + 1) * LANES), NOISE)
        pairs = -(-count // (2 * LANES))
        values = np.empty(2 * LANES * pairs)
        fill_normals(states, values, pairs)
        return values[:count]

    return normals


def check_size(paths: int, length: float) -> None:
    if paths * length > MOST_VALUES:
        raise InputError(
            f"{paths} path(s) of {length:.3g} steps exceed the limit of {MOST_VALUES:.3g} values "
            "in one draw. Draw fewer or shorter paths at a time."
        )


@kernel
def _twiddle(
    rows: ComplexArray, coarse: ComplexArray, fine: ComplexArray, out: ComplexArray
) -> None:
    """Write rows[r, j] coarse[j] fine[r, j] to out[j // STRIP, r, j % STRIP]."""
    for strip in range(ROW // STRIP):
        for row in range(len(rows)):
            for place in range(STRIP):
                column = strip * STRIP + place
                out[strip, row, place] = rows[row, column] * (coarse[column] * fine[row, column])


@attrs.frozen(eq=False)
class Embedding:
    """The square root of a circulant matrix whose corner is a wanted covariance.

    ``amplitudes[a, b]`` belongs to frequency ``a + b height`` of ``height * width``. Only the
    lower half of the rows is kept, since the sequence is real. Each stands twice, for the real and
    the imaginary part. With one column this is the layout of a plain real transform; with more,
    it is that of Bailey's four-step transform, whose pieces fit in the cache.
    """

    length: int
    amplitudes: FloatArray
    coarse_turns: ComplexArray
    fine_turns: ComplexArray

    @classmethod
    def of(cls, covariance: Callable[[int], FloatArray], length: int) -> Self:
        """Embed ``length`` terms. ``covariance(n)`` gives the lags from 0 to n - 1."""
        width = 1 if length <= LONGEST_WHOLE else ROW
        half_height = scipy.fft.next_fast_len(-(-length // width), real=True)
        size = 2 * half_height * width
        eigenvalues = scipy.fft.dct(covariance(size // 2 + 1), type=1)
        if not eigenvalues.min() >= -1e-12 * eigenvalues.max():
            raise InputError("This covariance has no circulant embedding, so no exact sample.")
        halved = np.sqrt(np.maximum(eigenvalues, 0) / (2 * size))
        whole = np.concatenate([halved, halved[-2:0:-1]])
        amplitudes = whole.reshape(width, -1).T[: half_height + 1].repeat(2, axis=1)
        # The real transform drops the imaginary parts of these two rows.
        amplitudes[[0, -1]] *= np.sqrt(2)
        turn = 2j * np.pi * np.arange(width) / size
        coarse = np.exp(np.outer(np.arange(0, half_height + 1, STRIP), turn))
        return cls(length, amplitudes, coarse, np.exp(np.outer(np.arange(STRIP), turn)))

    def sample(self, paths: int, normals: Normals) -> FloatArray:
        """Return (paths, length) values, a linear function of the normals."""
        out = np.empty((paths, self.length))
        if self.amplitudes.shape[1] == 2:
            self._fill_short(out, normals)
        else:
            for number, path in enumerate(out):
                self._fill_long(path, normals, number * len(self.coarse_turns))
        return out

    def _fill_short(self, out: FloatArray, normals: Normals) -> None:
        amplitudes = self.amplitudes.ravel()
        per_block = max(BLOCK // amplitudes.size, 2)

        def fill(block: int) -> None:
            paths = out[block * per_block : (block + 1) * per_block]
            noise = normals(block, len(paths) * amplitudes.size).reshape(len(paths), -1)
            noise *= amplitudes
            paths[:] = scipy.fft.irfft(noise.view(complex), norm="forward")[:, : self.length]

        _run(fill, -(-len(out) // per_block), out.size)

    def _fill_long(self, path: FloatArray, normals: Normals, first_block: int) -> None:
        strips = np.empty((ROW // STRIP, len(self.amplitudes), STRIP), dtype=complex)
        full, rest = divmod(self.length, ROW)
        body, tail = path[: full * ROW].reshape(full, ROW), path[full * ROW :]

        def transform_rows(block: int) -> None:
            rows = slice(block * STRIP, (block + 1) * STRIP)
            amplitudes = self.amplitudes[rows]
            noise = normals(first_block + block, amplitudes.size).reshape(amplitudes.shape)
            noise *= amplitudes
            waves = scipy.fft.ifft(noise.view(complex), norm="forward", overwrite_x=True)
            _twiddle(waves, self.coarse_turns[block], self.fine_turns, strips[:, rows])

        def transform_columns(strip: int) -> None:
            columns = slice(strip * STRIP, (strip + 1) * STRIP)
            values = scipy.fft.irfft(strips[strip], axis=0, norm="forward")
            body[:, columns] = values[:full]
            tail[columns] = values[full, : max(rest - columns.start, 0)]

        _run(transform_rows, len(self.coarse_turns), path.size)
        _run(transform_columns, len(strips), path.size)


def _run(task: Callable[[int], None], count: int, values: int) -> None:
    list(map_threads(task, range(count), None if values >= THREADED_VALUES else 1))
