from tasklib_agents.sb3 import SB3Agent

NETWORK_SETTINGS = {"policy_kwargs": {"net_arch": [16, 16]}}
OFF_POLICY_SETTINGS = {"buffer_size": 300, "learning_starts": 300, **NETWORK_SETTINGS}


def test_learn_calls_agent_and_sb3_callbacks(make_integrator):
    agent_calls, sb3_calls = [], []
    callbacks = [
        lambda agent: agent_calls.append(agent.model.num_timesteps),
        lambda local_variables, global_variables: sb3_calls.append(1) or True,
    ]
    SB3Agent(make_integrator(), 0, "SAC", **OFF_POLICY_SETTINGS).learn(
        25, callback=callbacks, callback_every=10, progress_bar=True
    )
    assert (agent_calls, len(sb3_calls)) == ([10, 20, 25], 25)


def test_callback_stops_learning_by_returning_false(make_integrator):
    agent = SB3Agent(make_integrator(), 0, "TD3", **OFF_POLICY_SETTINGS).learn(99, lambda _: False, callback_every=7)
    assert agent.model.num_timesteps == 7
