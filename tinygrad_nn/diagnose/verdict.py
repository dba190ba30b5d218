"""High bias, high variance, both or neither."""

from dataclasses import dataclass

from tinygrad_nn.diagnose.errors import SquaredError, check_metric
from tinygrad_nn.nn.component import number

HIGH_GAP_IN_RATE = 0.02  # two percentage points
HIGH_GAP_AS_SHARE = 0.25  # a squared error has units, so its gaps are judged in proportion
ROUNDING = 1e-12

FOR_BIAS = (
    "The model does not fit even the training set. Try a bigger network, more features or "
    "polynomial ones, or a smaller λ. More data alone will not help."
)
FOR_VARIANCE = (
    "The model does worse on new examples than on the training set. Try more data, fewer "
    "features, or a larger λ."
)
FOR_BOTH = (
    "The model misses the baseline, and does worse still on new examples. First fit the training "
    "set, with a bigger network or better features. Then get more data, or raise λ."
)
FOR_NEITHER = "The model is near the baseline on both sets. Report its error on the test set."


@dataclass(frozen=True, repr=False)
class Verdict:
    """The two gaps, and the size above which each counts as high."""

    bias: float  # J_train − baseline
    variance: float  # J_cv − J_train
    bias_threshold: float
    variance_threshold: float

    @property
    def high_bias(self) -> bool:
        return self.bias > self.bias_threshold + ROUNDING

    @property
    def high_variance(self) -> bool:
        return self.variance > self.variance_threshold + ROUNDING

    @property
    def advice(self) -> str:
        if self.high_bias and self.high_variance:
            return f"High bias and high variance. {FOR_BOTH}"
        if self.high_bias:
            return f"High bias. {FOR_BIAS}"
        if self.high_variance:
            return f"High variance. {FOR_VARIANCE}"
        return f"Neither bias nor variance is high. {FOR_NEITHER}"

    def __repr__(self) -> str:
        return (
            f"J_train - baseline = {self.bias:.4g} (high above {self.bias_threshold:.4g})\n"
            f"J_cv - J_train = {self.variance:.4g} (high above {self.variance_threshold:.4g})\n"
            f"{self.advice}"
        )


def bias_variance(
    train_error: float,
    cv_error: float,
    baseline: float = 0.0,
    *,
    bias_threshold: float | None = None,
    variance_threshold: float | None = None,
    metric: str | None = None,
) -> Verdict:
    """Bias is high if J_train is well above the baseline, and variance if J_cv is above J_train.

    By default a gap in misclassification rate is high above 0.02, and a gap in squared error above
    a quarter of the error that it starts from. Errors from `error` know their kind. Without
    `metric`, other numbers up to 1 are taken as rates.

    >>> verdict = bias_variance(train_error=0.108, cv_error=0.148, baseline=0.106)
    >>> verdict.high_bias, verdict.high_variance
    (False, True)
    """
    check_metric(metric)
    if isinstance(train_error, SquaredError) or isinstance(cv_error, SquaredError):
        metric = metric or "squared"
    train, cv = number("train_error", train_error), number("cv_error", cv_error)
    baseline = number("baseline", baseline)
    are_rates = metric == "misclassification" if metric else max(train, cv, baseline) <= 1
    if cv <= 1 and train <= 1 < baseline and metric != "squared":
        raise ValueError(
            f"baseline={baseline:g} is no rate: write 10.6% as 0.106, or pass metric='squared'."
        )

    def threshold(name: str, given: float | None, start: float) -> float:
        default = HIGH_GAP_IN_RATE if are_rates else HIGH_GAP_AS_SHARE * start
        return default if given is None else number(name, given)

    return Verdict(
        train - baseline,
        cv - train,
        threshold("bias_threshold", bias_threshold, baseline or cv),  # 0 gives no scale
        threshold("variance_threshold", variance_threshold, max(train, baseline)),
    )
