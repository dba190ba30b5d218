"""High bias, high variance, both or neither."""

import math
from dataclasses import dataclass

from tinygrad_nn.diagnose.errors import SquaredError, check_metric
from tinygrad_nn.nn.component import number

HIGH_GAP_IN_RATE = 0.02  # two percentage points
HIGH_GAP_AS_SHARE = 0.25  # a squared error has units, so its gaps are judged in proportion
WORTHWHILE_SHARE = 0.25  # of the error above the baseline, that more data must be able to remove
ROUNDING = 1e-12

FOR_BIAS = (
    "The model does not fit even the training set. Try a bigger network, more features or "
    "polynomial ones, or a smaller lambda. More data alone will not help."
)
FOR_VARIANCE = (
    "The model does worse on new examples than on the training set. Try more data, fewer "
    "features, or a larger lambda."
)
FOR_BOTH = (
    "The model misses the baseline, and does worse still on new examples. First fit the training "
    "set, with a bigger network or better features. Then get more data, or raise lambda."
)
FOR_NEITHER = "The model is near the baseline on both sets. Report its error on the test set."
UNKNOWN_BIAS = "Bias cannot be judged without baseline=, the error that you could hope for."
ASSUMED_ZERO = "This assumes that an error of 0 is possible. If it is not, pass baseline=."


@dataclass(frozen=True, repr=False)
class Verdict:
    """The two gaps, and the size above which each counts as high."""

    bias: float  # J_train − baseline
    variance: float  # J_cv − J_train
    bias_threshold: float
    variance_threshold: float
    has_baseline: bool = True

    @property
    def high_bias(self) -> bool:
        return self.bias > self.bias_threshold + ROUNDING

    @property
    def high_variance(self) -> bool:
        return self.variance > self.variance_threshold + ROUNDING

    @property
    def more_data_helps(self) -> bool:
        """More data only closes the gap between the errors. Is that gap high, and worth closing?"""
        is_worthwhile = self.variance > WORTHWHILE_SHARE * (self.bias + self.variance)
        return self.high_variance and (is_worthwhile or not self.high_bias)

    @property
    def advice(self) -> str:
        if self.high_bias:
            found = "High bias and high variance." if self.high_variance else "High bias."
            advice = f"{found} {FOR_BOTH if self.more_data_helps else FOR_BIAS}"
            return advice if self.has_baseline else f"{advice} {ASSUMED_ZERO}"
        if self.high_variance:
            return f"High variance. {FOR_VARIANCE}"
        if math.isinf(self.bias_threshold):
            return f"Most of J_cv is there in J_train already. {UNKNOWN_BIAS}"
        return f"Neither bias nor variance is high. {FOR_NEITHER}"

    def __repr__(self) -> str:
        bias = f"J_train - baseline = {self.bias:.4g} (high above {self.bias_threshold:.4g})"
        if math.isinf(self.bias_threshold):
            bias = f"J_train = {self.bias:.4g} (no baseline to compare it with)"
        variance = (
            f"J_cv - J_train = {self.variance:.4g} (high above {self.variance_threshold:.4g})"
        )
        return f"{bias}\n{variance}\n{self.advice}"


def bias_variance(
    train_error: float,
    cv_error: float,
    baseline: float | None = None,
    *,
    bias_threshold: float | None = None,
    variance_threshold: float | None = None,
    metric: str | None = None,
) -> Verdict:
    """Bias is high if J_train is well above the baseline, and variance if J_cv is above J_train.

    By default a gap in misclassification rate is high above 0.02, and a gap in squared error above
    a quarter of the error that it starts from. Errors from `error` know their kind. Without
    `metric`, other numbers up to 1 are taken as rates. With no baseline, a rate is compared with 0;
    a squared error has nothing to be compared with, so only its variance is judged.

    >>> verdict = bias_variance(train_error=0.108, cv_error=0.148, baseline=0.106)
    >>> verdict.high_bias, verdict.high_variance
    (False, True)
    """
    check_metric(metric)
    if isinstance(train_error, SquaredError) or isinstance(cv_error, SquaredError):
        metric = metric or "squared"
    train, cv = number("train_error", train_error), number("cv_error", cv_error)
    has_baseline, baseline = baseline is not None, number("baseline", baseline or 0.0)
    are_rates = metric == "misclassification" if metric else max(train, cv, baseline) <= 1
    if cv <= 1 and train <= 1 < baseline and metric != "squared":
        raise ValueError(
            f"baseline={baseline:g} is no rate: write 10.6% as 0.106, or pass metric='squared'."
        )

    if are_rates:
        for_bias = for_variance = HIGH_GAP_IN_RATE
    elif has_baseline:
        for_bias = HIGH_GAP_AS_SHARE * (baseline or cv)  # 0 gives no scale
        for_variance = HIGH_GAP_AS_SHARE * max(train, baseline)
    else:  # a gap above J_train outweighs the bias, whatever the baseline is
        for_bias, for_variance = math.inf, train
    if bias_threshold is not None:
        for_bias = number("bias_threshold", bias_threshold)
    if variance_threshold is not None:
        for_variance = number("variance_threshold", variance_threshold)
    return Verdict(train - baseline, cv - train, for_bias, for_variance, has_baseline)
