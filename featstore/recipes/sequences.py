"""The recipe that sequences get when no step is named. docs/default-recipe.md gives the reasons."""

from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression

_LEAST_BOOSTED = 500  # samples; with fewer, trees only add noise


def blend(samples: int, seed: int) -> VotingClassifier:
    """The mean of a logistic regression's probabilities and those of small boosted trees."""
    linear = LogisticRegression(max_iter=5_000)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=120,
        max_leaf_nodes=12,
        min_samples_leaf=30,
        l2_regularization=1,
        max_features=0.3,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    return VotingClassifier(
        [("logistic", linear), ("boost", trees if samples >= _LEAST_BOOSTED else "drop")], voting="soft"
    )


def default_sequence_recipe() -> tuple[str, str]:
    """The generator and the model."""
    return "profile", "blend"
