import numpy as np
import pytest

from tasklib_agents.source_evaluation.imputation import impute_return
from tasklib_envs.evaluation.episodes import Episode


def test_interrupted_episode_is_completed_at_its_own_rate():
    donor = Episode(np.full(100, 2.0), truncated=True)
    assert impute_return(Episode(np.ones(30)), [([donor], 1)], 100, can_terminate=False).mean == pytest.approx(100)
