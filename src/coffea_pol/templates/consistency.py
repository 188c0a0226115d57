"""Checking that the tables of a configuration agree, before any file is opened."""

import re
from collections.abc import Collection, Iterable

from coffea_pol.core.errors import ConfigError
from coffea_pol.templates.config import TemplateConfig
from coffea_pol.templates.datacard import PEDESTAL_SUFFIX, process_name
from coffea_pol.templates.names import DATA, LUMINOSITY, PDF_NUISANCE, SIGNAL, identifier, norm_name
from coffea_pol.templates.parts import signal_parts
from coffea_pol.templates.samples import SignalConfig
from coffea_pol.templates.states import components_of
from coffea_pol.templates.variations import (
    AlternativeVariation,
    LuminosityVariation,
    Variation,
    WeightVariation,
)

_OUR_PARAMETERS = re.compile(rf"r|minus_one|staterror_.*|{PDF_NUISANCE.pattern}")


def check_config(config: TemplateConfig) -> None:
    """Raise ConfigError for a name that is unknown or taken, or a table that lacks something."""
    _check_sample_names(config)
    _check_scaling_with_states(config)
    _check_generator_bins(config)
    for name, signal in config.all_signals.items():
        _check_signal(config, name, signal)
    for name in config.backgrounds:
        _check_background(config, name)
    for _, name, variation in config.variations.named():
        _check_limits(config, name, variation)
    _check_nuisance_names(config)


def _check_generator_bins(config: TemplateConfig) -> None:
    """Refuse bins in an angle whose whole range defines a coefficient."""
    coefficients = config.templating.coefficients
    if coefficients is None or config.generator_bins is None:
        return
    feature = config.generator_bins.feature
    terms = (*coefficients.measured.values(), *coefficients.density)
    if any(feature in (term.variable, f"abs({term.variable})") for term in terms):
        raise ConfigError(
            f"generator_bins: the coefficients are means over all values of {feature}, and have "
            "no meaning in a bin of it"
        )


def require_known(title: str, key: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name in the list `key` that is none of those known."""
    if unknown := set(names) - set(known):
        choices = f"none of {', '.join(known)}" if known else "but there are none"
        raise ConfigError(f"{title}: its {key} have {min(unknown)}, {choices}")


def require_components(config: TemplateConfig, title: str, states: Iterable[str]) -> None:
    """Refuse a state that is not made of components, or that a direct sample cannot give."""
    named = [component for state in states for component in components_of(state)]
    require_known(title, "states", named, config.templating.components.names)
    for signal in config.all_signals.values():
        for state in signal.direct:
            together = set(components_of(state))
            if together & set(named) and not together <= set(named):
                raise ConfigError(f"{title}: names a part of {state}, which is one direct sample")


def is_our_parameter(config: TemplateConfig, name: str) -> bool:
    """Tell whether the model, or one of its exports, may have a parameter of this name."""
    samples = [*config.all_signals, *config.backgrounds]
    ours = {
        *map(norm_name, (*config.templating.components.fixed, *samples)),
        *(part.strength for part in signal_parts(config)),
        *config.templating.method_variations,
        *(identifier(f"scale_{sample}") for sample in samples),
    }
    return name in ours or bool(_OUR_PARAMETERS.fullmatch(name))


def _check_sample_names(config: TemplateConfig) -> None:
    """Refuse a name that two templates would share, in the workspace or in the datacard."""
    if clashes := set(config.signals) & {SIGNAL, DATA, "", *config.templating.components.fixed}:
        raise ConfigError(f"a further signal cannot be named {min(clashes)!r}")
    taken = {DATA, "", *config.all_signals}
    for part in signal_parts(config):
        taken |= {part.name, process_name(part.name, is_state=True)}
    for name in config.backgrounds:
        if name in taken or name in config.grouping.names or name.endswith(PEDESTAL_SUFFIX):
            raise ConfigError(
                f"a background cannot be named {name!r}, which is kept for a signal, "
                "one of its templates, or the data"
            )


def _check_scaling_with_states(config: TemplateConfig) -> None:
    fixed = config.templating.components.fixed
    require_known("scales_with", "keys", config.scales_with, fixed)
    for component, states in config.scales_with.items():
        require_known(f"scales_with.{component}", "states", states, config.states)
        if len(set(states)) < len(states):
            raise ConfigError(f"scales_with.{component}: names a state twice")


def _check_signal(config: TemplateConfig, name: str, signal: SignalConfig) -> None:
    if name == SIGNAL and signal.uncertainty and not config.signals:
        raise ConfigError(f"{name}: its rate is measured, so it has no use for an uncertainty")
    is_another_process = config.process_of(name) != config.process_of(SIGNAL)
    if is_another_process and signal.uncertainty is None:
        raise ConfigError(
            f"{name}: give the `uncertainty` of its rate against that of [signal], such as 0.15. "
            "The fit cannot tell how much of each state comes from which process."
        )
    if signal.direct and config.templating.coefficients:
        raise ConfigError(f"{name}: coefficients have no states that could be simulated directly")
    require_components(config, f"{name}.direct", signal.direct)
    simulated = [component for state in signal.direct for component in components_of(state)]
    if len(set(simulated)) < len(simulated):
        raise ConfigError(f"{name}.direct: two of its samples hold the same state")
    if not signal.uses_direct:
        return
    if missing := set(config.templating.components.floating) - set(simulated):
        raise ConfigError(f"{name}.direct: has no sample of the state {min(missing)}")
    groups = [set(components_of(group)) for group in config.grouping.names]
    for state in signal.direct:
        if not any(set(components_of(state)) <= group for group in groups):
            raise ConfigError(f"{name}.direct: {state} cannot be divided as `states` asks")


def _check_background(config: TemplateConfig, name: str) -> None:
    background = config.backgrounds[name]
    simulated = [each for each, signal in config.all_signals.items() if signal.is_reweighted]
    simulated += filter(config.is_simulated, config.backgrounds)
    named = [each for each in background.subtract if isinstance(each, str)]
    for each in set(named) & set(config.samples) - set(simulated):
        raise ConfigError(
            f"{name}: cannot subtract {each}, which is not one simulated sample. Describe what is "
            "to be subtracted by a table with its files and cross_section."
        )
    require_known(name, "samples to subtract", named, simulated)
    if len(set(named)) < len(named):
        raise ConfigError(f"{name}: subtracts a sample twice")


def _check_limits(config: TemplateConfig, name: str, variation: Variation) -> None:
    """Refuse limits that name no sample, era or state to which the variation could apply."""
    samples = list(config.all_signals)
    for sample, background in config.backgrounds.items():
        if isinstance(variation, AlternativeVariation):
            can_vary = True
        elif background.is_from_data:
            can_vary = isinstance(variation, WeightVariation) and variation.up is not None
        else:
            can_vary = not background.is_histogram
        if can_vary:
            samples.append(sample)
    if variation.states:
        samples = list(config.all_signals)
    for sample in set(variation.samples) & set(config.samples) - set(samples):
        raise ConfigError(
            f"{name}: cannot apply to {sample}. Only signals have states. A background from data "
            "takes only weights with an `up`, and alternatives; a histogram only alternatives."
        )
    require_known(name, "samples", variation.samples, samples)
    require_known(name, "eras", variation.eras, config.eras)
    require_components(config, name, variation.states)
    if isinstance(variation, LuminosityVariation) and isinstance(variation.size, dict):
        require_known(name, "sizes", variation.size, config.eras)
    if variation.separate == "eras" and not config.eras:
        raise ConfigError(f"{name}: is to be separate for each era, but there are no [eras]")


def _check_nuisance_names(config: TemplateConfig) -> None:
    """Refuse a name that two variations would share, which would tie them together."""
    taken: set[str] = set()
    for table, name, variation in config.variations.named():
        names = {identifier(variation.name_at(name, place)) for place in config.places}
        names.add(identifier(name))
        is_reserved = any(is_our_parameter(config, each) for each in names)
        if is_reserved or names & taken or (name == LUMINOSITY and table != LUMINOSITY):
            raise ConfigError(f"the name {name} of a variation is taken")
        taken |= names
