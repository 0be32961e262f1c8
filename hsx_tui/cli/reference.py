"""Commands that list the presets and a network's activation sites."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from hsx_tui.cli.options import Json, complete_preset
from hsx_tui.cli.output import console, print_json
from hsx_tui.views.text import table


def presets(
    name: Annotated[
        str | None, Argument(help="Print this one as a spec.", autocompletion=complete_preset)
    ] = None,
    as_json: Json = False,
) -> None:
    """List the ready specs, or print one to edit."""
    from engine.spec.presets import preset_path, preset_paths, preset_summary

    if name is None and as_json:
        print_json([{"name": each, "summary": preset_summary(each)} for each in preset_paths()])
    elif name is None:
        listing = table("preset", "what it does")
        for each in preset_paths():
            listing.add_row(each, preset_summary(each))
        console().print(listing)
    else:
        import tomllib

        from engine.spec import Spec
        from engine.spec.writing import to_toml

        # Not `load_spec`: a preset may name a folder that the user has yet to fill in.
        content = tomllib.loads(preset_path(name).read_text(encoding="utf-8"))
        spec = Spec.model_validate({"name": name} | content)
        if as_json:
            print_json(spec.model_dump(mode="json"))
        else:
            print(f"# {preset_summary(name)}\n\n{to_toml(spec, commented=True)}", end="")


def sites(
    model: Annotated[str, Argument(help="As for model.name: resnet18, x3d_m, nets.py:build, ...")],
    size: Annotated[
        int | None,
        Option(min=4, max=2048, help="The input's side. Default: 32 for a genome, else 224."),
    ] = None,
    gates: Annotated[
        bool, Option("--gates", help="Also list the gates, which swap only where they are named.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List a network's activation sites, by group, stage and band."""
    from engine.experiments.networks import sites_of
    from engine.spec.reading import build_spec
    from hsx_tui.views.plan import sites_view

    found = sites_of(build_spec({"model": {"name": model}}), size, gates=gates)
    if as_json:
        print_json([asdict(site) for site in found])
    else:
        console().print(sites_view(found))
