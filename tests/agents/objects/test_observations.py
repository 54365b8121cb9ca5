import pytest
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper, RGBImgPartialObsWrapper

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (ImgObsWrapper, r'"image" and "direction".*not Box'),
        (RGBImgPartialObsWrapper, "RGB pixels"),
        (FullyObsWrapper, "whole map from above"),
    ],
)
def test_constructor_rejects_unsupported_observations(wrapper, message):
    with pytest.raises(TypeError, match=message):
        ObjectAgent(wrapper(make_minigrid("DoorKey-5x5-v0")))


def test_predict_rejects_array_observation(door_key_agent):
    with pytest.raises(ValueError, match="needs a Dict observation"):
        door_key_agent.predict(make_minigrid("DoorKey-5x5-v0").reset()[0]["image"])
