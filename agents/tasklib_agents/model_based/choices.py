"""The log of the methods and sources that an agent has selected."""

from typing import TypedDict

MIN_REPORTED_WEIGHT = 0.005  # a source with a lower weight is omitted from `explain`
_METHOD_TEMPLATES = {
    "model": "plans with the models of {}",
    "analogy": "plans with the models of {}, read by analogy",
    "tpm": "plans with a transition prediction model of {}",
    "transferred": "plans with the model that was transferred to it",
    "direct": "copies the values of {}",
    "alone": "learns alone",
}
_CUSTOM_PRIOR_TEMPLATE = "plans with a custom prior from {}"


class Choice(TypedDict):
    """`method` is "model", "analogy", "tpm", "transferred", "direct" or "alone". `sources` maps names to weights."""

    step: int
    method: str
    sources: dict[str, float]
    reason: str


def record_choice(choices: list[Choice], choice: Choice) -> None:
    """Append `choice`, or update the last entry if that has the same step, or the same method and sources."""
    last_choice = choices[-1]
    is_unchanged = (choice["method"], choice["sources"].keys()) == (
        last_choice["method"],
        last_choice["sources"].keys(),
    )
    if is_unchanged or choice["step"] == last_choice["step"]:
        last_choice["method"], last_choice["sources"], last_choice["reason"] = (
            choice["method"],
            choice["sources"],
            choice["reason"],
        )
    else:
        choices.append(choice)


def format_choice(choice: Choice) -> str:
    sources = ", ".join(
        f"{name} ({weight:.0%})" for name, weight in choice["sources"].items() if weight >= MIN_REPORTED_WEIGHT
    )
    method_description = _METHOD_TEMPLATES.get(choice["method"], _CUSTOM_PRIOR_TEMPLATE).format(
        sources or "its experience"
    )
    return f"From step {choice['step']:,} it {method_description}: {choice['reason']}."
