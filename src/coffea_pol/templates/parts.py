"""The templates into which the signals are divided: by component and by generator-level bin."""

from typing import NamedTuple

from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.names import strength_name, template_name


class SignalPart(NamedTuple):
    """One template of a signal.

    Attributes:
        bin_index: Its place among the generator-level bins.
        component: The state or the fixed component.
        strength: The parameter that scales it, if any does.
        share: How much of the component it holds. A fixed component that follows the mean of some
            strengths has an equal part for each.
    """

    name: str
    signal: str
    bin_index: int
    component: str
    strength: str | None
    share: float = 1


def strength_in_bin(config: TemplateConfig, state: str, bin_index: int) -> str:
    """Name the parameter that scales a state in one generator-level bin."""
    is_binned = config.generator_bins and state not in config.templating.components.shared
    return strength_name(state, bin_index + 1 if is_binned else None)


def signal_parts(config: TemplateConfig) -> list[SignalPart]:
    """List the templates of all signals. The first has the strength of interest."""
    return [
        part
        for signal in config.all_signals
        for bin_index in range(len(config.bin_names))
        for component in config.grouping.names
        for part in _parts_of(config, signal, bin_index, component)
    ]


def _parts_of(
    config: TemplateConfig, signal: str, bin_index: int, component: str
) -> list[SignalPart]:
    bin_name = config.bin_names[bin_index]
    floats = component in config.states
    whole = SignalPart(
        name=template_name(component, signal, bin_name),
        signal=signal,
        bin_index=bin_index,
        component=component,
        strength=strength_in_bin(config, component, bin_index) if floats else None,
    )
    followed = config.scales_with.get(component)
    if not followed:
        return [whole]
    return [
        whole._replace(
            name=template_name(component, signal, bin_name, f"with {state}"),
            strength=strength_in_bin(config, state, bin_index),
            share=1 / len(followed),
        )
        for state in followed
    ]
