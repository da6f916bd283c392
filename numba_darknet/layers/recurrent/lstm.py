"""[lstm]: a cell that gates make forget, take in and give out."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Lanes, Vec, device
from numba_darknet.kernels.maths import logistic, tanh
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
from numba_darknet.layers.recurrent.recurrence import History
from numba_darknet.layers.registry import register_layer


@register_layer("lstm")
class Lstm(Gated):
    SIDES = "state", "input"
    GATES = "figo"

    def order_in(self, version: tuple[int, ...]) -> tuple[tuple[str, str], str]:
        # AlexeyAB's fork has written 0.2.5 since before it had [lstm]: older files are pjreddie's.
        return self.SIDES, "ifog" if version < (0, 2, 5) else self.GATES

    def emit_steps(self, e: Emitter) -> None:
        state, cell, gates = self._wiring(e)
        state.emit_start()
        cell.emit_start()
        for gate in gates:
            gate.of_input.emit_forward()
        for t in range(e.time_steps):
            for gate in gates:
                gate.of_state.emit_forward(t)
            step = Step(
                Gates(*(gate.terms(t) for gate in gates)), cell[t], cell[t + 1], state[t + 1]
            )
            e.run(Elementwise(lstm_forward, step, cell[t].extent, effort=80))
        state.emit_keeping()
        cell.emit_keeping()
        e.run(copy(state.after, as_deposit(e.output)))

    def emit_steps_backward(self, e: Emitter) -> None:
        state, cell, gates = self._wiring(e)
        state.emit_clear_deltas()
        cell.emit_clear_deltas()
        e.run(copy(e.delta, state.delta_after))
        for t in reversed(range(e.time_steps)):
            step = StepBack(
                Gates(*(gate.terms(t) for gate in gates)),
                cell[t],
                new_cell=cell.delta(t + 1),
                new_state=state.delta(t + 1),
                deltas=Gates(*(gate.deltas(t) for gate in gates)),
                cell_delta=cell.delta(t),
            )
            e.run(Elementwise(lstm_backward, step, cell[t].extent, effort=100))
            for gate in gates:
                gate.of_state.emit_backward(state.delta(t), t)
        emit_inputs_backward(e, gates)

    def _wiring(self, e: Emitter) -> tuple[History, History, list[Gate]]:
        state, cell = History(e, "state", self.output), History(e, "cell", self.output)
        return state, cell, [self.gate(e, letter, state.before) for letter in self.GATES]


class Gates(Record):
    f: Terms
    i: Terms
    g: Terms
    o: Terms


class Step(Record):
    gates: Gates
    cell: Tensor
    new_cell: Tensor
    new_state: Tensor


class StepBack(Step):
    """Here `new_cell` and `new_state` are the deltas of those."""

    deltas: Gates
    cell_delta: Tensor


@device
def _opened(gates: Gates, pixel: Pixel, c: Lanes) -> tuple[Vec, Vec, Vec, Vec]:
    f, i = logistic(summed(gates.f, pixel, c)), logistic(summed(gates.i, pixel, c))
    return f, i, tanh(summed(gates.g, pixel, c)), logistic(summed(gates.o, pixel, c))


@kernel
def lstm_forward(a: Step, pixel: Pixel, c: Lanes) -> None:
    f, i, g, o = _opened(a.gates, pixel, c)
    cell = f * a.cell[pixel.at, c] + i * g
    a.new_cell[pixel.at, c] = cell
    a.new_state[pixel.at, c] = o * tanh(cell)


@kernel
def lstm_backward(a: StepBack, pixel: Pixel, c: Lanes) -> None:
    f, i, g, o = _opened(a.gates, pixel, c)
    old, state_delta = a.cell[pixel.at, c], a.new_state[pixel.at, c]
    shown = tanh(f * old + i * g)
    delta = a.new_cell[pixel.at, c] + state_delta * o * (1 - shown * shown)
    give_both(a.deltas.f, pixel, c, delta * old * f * (1 - f))
    give_both(a.deltas.i, pixel, c, delta * g * i * (1 - i))
    give_both(a.deltas.g, pixel, c, delta * i * (1 - g * g))
    give_both(a.deltas.o, pixel, c, state_delta * shown * o * (1 - o))
    a.cell_delta[pixel.at, c] = delta * f
