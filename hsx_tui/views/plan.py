"""What a spec would do, as `--dry-run` prints it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType

from engine.experiments.plan import Plan, model_names
from engine.models.sites import Site
from hsx_tui.views.run import left_out, spaced
from hsx_tui.views.text import MISSING, counted, plain, table


def plan_view(plan: Plan) -> Group:
    spec, data = plan.spec, plan.data
    model = next((Path(name).name for name in model_names(spec)), "evolved networks")
    shape = " × ".join(map(str, data.shape[1:]))
    about = f"{model} on {Path(spec.data.source).name}: {data.classes} classes, {shape}"
    if data.files:
        about += ", " + ", ".join(f"{count:,} {name} files" for name, count in data.files.items())
    parts: list[RenderableType | None] = [Group(plain(spec.name, "bold"), plain(about, "dim"))]
    if data.videos:
        from hsx_tui.views.video_survey import survey_view

        parts.append(survey_view(data.videos))
    if spec.kind == "search":
        from hsx_tui.views.search import search_plan_view

        return spaced(*parts, search_plan_view(plan))
    variants = table("variant", ">sites", "changes")
    for variant in plan.variants:
        variants.add_row(
            plain(variant.name), str(len(variant.sites)), plain(" ".join(variant.sites))
        )
    return spaced(*parts, variants, left_out(plan.left_out), plain(plan_summary(plan), "bold"))


def plan_summary(plan: Plan) -> str:
    """Of a study."""
    return (
        f"{counted(len(plan.variants), 'variant')} × {counted(plan.spec.seeds, 'seed')} = "
        f"{counted(plan.trials, 'trial')} of {counted(plan.spec.train.epochs, 'epoch')}."
    )


def plan_document(plan: Plan) -> dict[str, Any]:
    data: dict[str, Any] = {"shape": plan.data.shape, "classes": plan.data.classes}
    if plan.data.videos:
        from hsx_tui.views.video_survey import survey_document

        data |= survey_document(plan.data.videos)
    return {
        "name": plan.spec.name,
        "kind": plan.spec.kind,
        "spec": plan.spec.model_dump(mode="json"),
        "data": data,
        "variants": [{"name": each.name, "sites": each.sites} for each in plan.variants],
        "left_out": plan.left_out,
        "trials": plan.trials if plan.spec.kind == "study" else None,
    }


def sites_view(sites: list[Site]) -> Group:
    listing = table("site", "group", ">stage", "band", "activation")
    for site in sites:
        listing.add_row(*(plain(str(value or MISSING)) for value in asdict(site).values()))
    groups = [site.group for site in sites]
    counts = ", ".join(f"{group} {groups.count(group)}" for group in dict.fromkeys(groups))
    return spaced(listing, plain(f"{counted(len(sites), 'site')}: {counts or 'none'}.", "bold"))
