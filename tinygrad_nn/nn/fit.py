"""The loop over epochs and batches."""

from tinygrad_nn import random
from tinygrad_nn.nn.callbacks import Callbacks, Logs
from tinygrad_nn.nn.metrics import Totals
from tinygrad_nn.nn.runner import Job, Runner, SafetyNet
from tinygrad_nn.support.progress import progress


def fit(runner: Runner, epochs: range, shuffle: bool, callbacks: Callbacks, verbose: int) -> None:
    """Train for these epochs, or until a callback stops it or the loss is not finite."""
    model, history, (train, *validation) = runner.model, runner.history, runner.jobs
    count, logs = len(train.data), Logs()
    callbacks.tell("on_train_begin", logs)
    with SafetyNet(runner) as net, progress(epochs.stop, "Epoch", verbose) as report:
        for epoch in epochs:
            if model.stop_training:
                break
            callbacks.tell("on_epoch_begin", epoch, {})
            order = random.generator().permutation(count) if shuffle else range(count)
            batches = runner.batches(train, order, one_by_one=callbacks.hear_batches)
            totals = Totals(model.metrics, model.answers)

            for batch, rows in enumerate(batches):
                callbacks.tell("on_train_batch_begin", batch, {})
                totals.add(runner.run(model.train_step, train.data, rows), len(rows))
                if callbacks.hear_batches and totals.is_finite():
                    callbacks.tell("on_train_batch_end", batch, totals.figures(so_far=True))
                if model.stop_training or not totals.is_finite():
                    break
                report(epoch + (batch + 0.5) / len(batches), "")

            if net.has_caught(epoch, totals.is_finite()):
                break
            logs = totals.figures()
            for job in validation:
                logs |= figures(runner, job, "val_")
            callbacks.tell("on_epoch_end", epoch, logs)
            history.add(epoch, logs)
            report(epoch + 1, described(logs) if verbose else "")
        callbacks.tell("on_train_end", logs)
    model.forget_added_losses()  # a replay leaves none, so they may be from before
    if verbose and model.stop_training and history.epoch:
        print(f"Stopped after epoch {history.epoch[-1] + 1}  {described(logs)}")


def figures(runner: Runner, job: Job, prefix: str = "") -> Logs:
    """The loss and the metrics over all the rows, with no training."""
    model = runner.model
    totals = Totals(model.metrics, model.answers)
    for rows in runner.batches(job, range(len(job.data))):
        totals.add(runner.run(model.test_step, job.data, rows), len(rows))
    return totals.figures(prefix)


def described(figures: Logs) -> str:
    return ", ".join(f"{name}: {value:.4g}" for name, value in figures.items())
