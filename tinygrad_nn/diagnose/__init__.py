"""Is it bias or variance, and what should be tried next?

For networks, trees, and any other estimator with `fit` and `predict`.
"""

from tinygrad_nn.diagnose.curves import (
    LearningCurve,
    ValidationCurve,
    learning_curve,
    validation_curve,
)
from tinygrad_nn.diagnose.errors import error
from tinygrad_nn.diagnose.health import layer_health
from tinygrad_nn.diagnose.penalty import l2_from_lambda, lambda_ladder
from tinygrad_nn.diagnose.polynomial import PolynomialRegression, polynomial_features
from tinygrad_nn.diagnose.splitting import split
from tinygrad_nn.diagnose.verdict import Verdict, bias_variance
from tinygrad_nn.diagnose.watch import Watch
