import gymnasium as gym


def test_record_video_writes_file(tmp_path):
    env = gym.make("tasklib/SimpleGrid-v0", width=4, height=4, render_mode="rgb_array")
    with gym.wrappers.RecordVideo(env, str(tmp_path / "videos")) as recorded:
        recorded.reset(seed=0)
        for _ in range(5):
            recorded.step(3)
    assert next(tmp_path.glob("videos/*.mp4")).stat().st_size > 1000
