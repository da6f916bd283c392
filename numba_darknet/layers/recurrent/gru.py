"""[gru]: a gated recurrent unit. As in Darknet, its candidate is logistic, not tanh."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Lanes
from numba_darknet.kernels.maths import logistic
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor
from numba_darknet.layers.recurrent.gated import (
    Gate,
    Gated,
    Terms,
    emit_inputs_backward,
    give_both,
    summed,
)
from numba_darknet.layers.recurrent.recurrence import History, at_step
from numba_darknet.layers.registry import register_layer


@register_layer("gru")
class Gru(Gated):
    SIDES = "input", "state"
    GATES = "zrh"
    UNSUPPORTED = frozenset({"tanh"})

    def order_in(self, version: tuple[int, ...]) -> tuple[tuple[str, str], str]:
        # Only pjreddie's fork writes 0.2.0. It turned the sides round just before it began to.
        return ("state", "input") if version == (0, 2, 0) else self.SIDES, self.GATES

    def emit_steps(self, e: Emitter) -> None:
        state, recalled, gates = self._wiring(e)
        (update, reset, candidate), over = gates, state[0].extent
        state.emit_start()
        for gate in gates:
            gate.of_input.emit_forward()
        for t in range(e.time_steps):
            update.of_state.emit_forward(t)
            reset.of_state.emit_forward(t)
            recalling = Recalling(reset.terms(t), state[t], at_step(recalled, t, e.time_steps))
            e.run(Elementwise(gru_reset_forward, recalling, over, effort=16))
            candidate.of_state.emit_forward(t)
            mixing = Mixing(update.terms(t), candidate.terms(t), state[t], state[t + 1])
            e.run(Elementwise(gru_update_forward, mixing, over, effort=32))
        state.emit_keeping()
        e.run(copy(state.after, as_deposit(e.output)))

    def emit_steps_backward(self, e: Emitter) -> None:
        state, _, gates = self._wiring(e)
        (update, reset, candidate), over = gates, state[0].extent
        recalled_delta = as_deposit(e.tensor("recalled delta", over))
        state.emit_clear_deltas()
        e.run(copy(e.delta, state.delta_after))
        for t in reversed(range(e.time_steps)):
            mixed = update.terms(t), candidate.terms(t), state[t], state.delta(t + 1)
            unmixing = Unmixing(*mixed, update.deltas(t), candidate.deltas(t), state.delta(t))
            e.run(Elementwise(gru_update_backward, unmixing, over, effort=40))
            candidate.of_state.emit_backward(recalled_delta, t)
            recalled = reset.terms(t), state[t], recalled_delta
            unrecalling = Unrecalling(*recalled, reset.deltas(t), state.delta(t))
            e.run(Elementwise(gru_reset_backward, unrecalling, over, effort=20))
            update.of_state.emit_backward(state.delta(t), t)
            reset.of_state.emit_backward(state.delta(t), t)
        emit_inputs_backward(e, gates)

    def _wiring(self, e: Emitter) -> tuple[History, Tensor, list[Gate]]:
        state, recalled = History(e, "state", self.output), e.tensor("recalled", e.output)
        read = state.before, state.before, recalled
        return state, recalled, [self.gate(e, *pair) for pair in zip(self.GATES, read, strict=True)]


class Recalling(Record):
    """In the backward passes, `result` is the delta of the result."""

    reset: Terms
    state: Tensor
    result: Tensor


class Unrecalling(Recalling):
    reset_deltas: Terms
    state_delta: Tensor


class Mixing(Record):
    update: Terms
    candidate: Terms
    state: Tensor
    result: Tensor


class Unmixing(Mixing):
    update_deltas: Terms
    candidate_deltas: Terms
    state_delta: Tensor


@kernel
def gru_reset_forward(a: Recalling, pixel: Pixel, c: Lanes) -> None:
    a.result[pixel.at, c] = logistic(summed(a.reset, pixel, c)) * a.state[pixel.at, c]


@kernel
def gru_reset_backward(a: Unrecalling, pixel: Pixel, c: Lanes) -> None:
    r, delta = logistic(summed(a.reset, pixel, c)), a.result[pixel.at, c]
    give_both(a.reset_deltas, pixel, c, delta * a.state[pixel.at, c] * r * (1 - r))
    a.state_delta[pixel.at, c] = a.state_delta[pixel.at, c] + delta * r


@kernel
def gru_update_forward(a: Mixing, pixel: Pixel, c: Lanes) -> None:
    z, k = logistic(summed(a.update, pixel, c)), logistic(summed(a.candidate, pixel, c))
    a.result[pixel.at, c] = z * a.state[pixel.at, c] + (1 - z) * k


@kernel
def gru_update_backward(a: Unmixing, pixel: Pixel, c: Lanes) -> None:
    z, k = logistic(summed(a.update, pixel, c)), logistic(summed(a.candidate, pixel, c))
    delta = a.result[pixel.at, c]
    give_both(a.update_deltas, pixel, c, delta * (a.state[pixel.at, c] - k) * z * (1 - z))
    give_both(a.candidate_deltas, pixel, c, delta * (1 - z) * k * (1 - k))
    a.state_delta[pixel.at, c] = a.state_delta[pixel.at, c] + delta * z
