from tinygrad_nn.compiler.plan.recording import plan_of
from tinygrad_nn.compiler.trace.tracer import Recorder


def record(step, state, batch):
    """The plan of `step(state, batch) -> (new state, output)`, for arrays shaped like these."""
    recorder = Recorder()
    state, batch = (list(map(recorder.input, group)) for group in (state, batch))
    return plan_of(recorder, state, batch, *step(state, batch))
