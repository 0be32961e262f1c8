"""Starting and resuming runs. Each is handed to a detached coordinator."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from engine.base.cache import silent
from engine.base.child import in_child
from engine.base.errors import BadInput
from engine.experiments.copies import copy_user_files
from engine.experiments.forecast import Forecast, forecast
from engine.experiments.inputs import gather
from engine.experiments.plan import Plan, check_trial_count
from engine.records.events import FilesCopied, Progressed, SpecChanged, StatusChanged, TrialEnded
from engine.records.network import Network
from engine.records.run import Run
from engine.runner import coordinator
from engine.runner.queue import join_queue
from engine.runner.slots import find_slots, most_workers
from engine.spec import Spec
from engine.spec.names import SOURCES, check_device
from engine.spec.sections import FIRST_SEEDS
from engine.store.folder import RunFolder
from engine.store.journal import Journal, write_database
from engine.store.weights import is_damaged
from engine.system.devices import chosen_gpus
from engine.training.jobs import WEIGHTS


def launch(plan: Plan, root: Path, ray: str | None = None) -> RunFolder:
    """Returns as soon as the run is alive."""
    check_hardware(plan.spec, ray)
    folder = RunFolder(root / _new_id(root))
    run = plan.as_run(folder.id)
    # Made under a hidden name and locked first, so that no list ever shows it as dead.
    draft = RunFolder(root / f".{folder.id}")
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, draft.path, ignore_errors=True)
        try:
            draft.path.mkdir(parents=True)
            lock = draft.claim()
            stack.callback(os.close, lock)
            run.copies = copy_user_files(draft, run, plan.code)
            write_database(draft, run)
            draft.path.rename(folder.path)
        except OSError as error:
            raise BadInput(f"cannot make a run in {root}: {error.strerror}") from None
        _start_coordinator(folder, lock, ray)
    return folder


def resume(
    folder: RunFolder,
    seeds: int | None = None,
    device: str | None = None,
    ray: str | None = None,
    data: Path | None = None,
    max_seeds: int | None = None,
) -> None:
    """Finish what is left of a run.

    `seeds` gives each of a study's variants that many seeds, and `max_seeds` gives seeds to those
    that they can settle, up to that many. `data` is the new place of moved data.
    """
    with ExitStack() as stack:
        lock = folder.claim()
        stack.callback(os.close, lock)
        with closing(Journal(folder)) as journal:
            spec = _with_source(_with_seeds(journal.run, seeds, max_seeds), data, folder)
            spec = _with_device(spec, device)
            check_hardware(spec, ray)
            copies = _check_and_copy(folder, journal.run.model_copy(update={"spec": spec}))
            if copies != journal.run.copies:
                journal.record(FilesCopied(copies=copies))
            for trial in journal.run.trials:
                if is_damaged(folder.trial(trial) / WEIGHTS):
                    journal.record(TrialEnded(trial=trial, status="queued"))
            folder.stop_request.unlink(missing_ok=True)
            if spec != journal.run.spec:
                journal.record(SpecChanged(spec=spec))
            journal.record(StatusChanged(status="queued", at=time.time()))
            journal.record(Progressed(status="queued", progress=journal.run.progress))
            journal.save()
        _start_coordinator(folder, lock, ray)


def foresee(plan: Plan, root: Path) -> Forecast | None:
    """What a study would reuse if it were launched here, and how long the rest would take."""
    if plan.spec.kind != "study":
        return None
    try:
        workers = min(len(find_slots(plan.spec)), most_workers(plan.spec))
    except BadInput:  # The plan is for a device that this machine lacks.
        return None
    return forecast(plan, root, workers)


def check_hardware(spec: Spec, ray: str | None) -> None:
    if ray is None:
        chosen_gpus(spec.device)
    elif importlib.util.find_spec("ray") is None:
        raise BadInput("--ray needs Ray: install hsx with its ray extra")


def _new_id(root: Path) -> str:
    while True:
        # A letter comes first, so that no spreadsheet or parser takes an id for a number.
        run_id = secrets.choice("abcdef") + secrets.token_hex(4)[:7]
        if not os.path.lexists(root / run_id):
            return run_id


def _with_seeds(run: Run, seeds: int | None, max_seeds: int | None) -> Spec:
    spec = run.spec
    if seeds is None and max_seeds is None:
        return spec
    if spec.kind != "study" and not run.rivals:
        raise BadInput(
            f"--seeds and --max-seeds are for studies, but run {run.id} is a search without rivals"
        )
    if seeds is not None and max_seeds is not None:
        raise BadInput("--seeds is for all variants and --max-seeds for open ones; choose one")
    if seeds is not None and seeds < spec.first_seeds:
        raise BadInput(
            f"run {run.id} has {spec.first_seeds} seeds already, and --seeds is the new total; "
            f"to add {seeds}, use --seeds {spec.first_seeds + seeds}"
        )
    if max_seeds is not None and max_seeds < (least := max(FIRST_SEEDS, spec.most_seeds)):
        raise BadInput(
            f"--max-seeds is the new limit, and must be {least} or more for run {run.id}"
        )
    spec = spec.model_copy(update={"seeds": seeds, "max_seeds": max_seeds or spec.max_seeds})
    check_trial_count(spec, len(run.variants))
    return spec


def _with_device(spec: Spec, device: str | None) -> Spec:
    try:
        return spec.model_copy(update={"device": check_device(device)}) if device else spec
    except ValueError as error:
        raise BadInput(str(error)) from None


@in_child
def _check_and_copy(folder: RunFolder, run: Run) -> dict[str, str]:
    """Refuse changed inputs before the record changes, and return the run's copies.

    A child does it, since filling an empty cache may need torchvision.
    """
    for file in run.spec.code_files:
        if not run.copies and not file.is_file():
            raise BadInput(
                f"{file} is gone, and run {run.id} holds no copy of it. If its folder has moved, "
                f"link it for one resume, which takes a copy: `ln -s NEW_FOLDER {file.parent}`"
            )
    if run.data:
        gather(run, folder.path, silent)
    if run.copies or not (named := run.spec.code_files):
        return run.copies or copy_user_files(folder, run, None)
    from engine.models.code_search import build_and_gather
    from engine.models.user_code import refuse_later_edits

    networks = run.networks() or [Network(model=run.spec.model.name)]
    code = build_and_gather(named, networks, len(run.data.classes) if run.data else 2)
    refuse_later_edits(named, run.id, run.created)
    return copy_user_files(folder, run, code)


def _with_source(spec: Spec, data: Path | None, folder: RunFolder) -> Spec:
    if spec.data.source in SOURCES:
        if data:
            raise BadInput(f"--data: run {folder.id} uses {spec.data.source}, which is built in")
        return spec
    source = os.path.normpath(data.expanduser().absolute()) if data else spec.data.source
    if not Path(source).exists():
        raise BadInput(
            f"there is no file or folder {source}; if the data has moved, give its new place: "
            f"`hsx resume {folder.id} --data PATH`"
        )
    groups = spec.data.groups
    if groups and groups != "none" and not Path(groups).exists():
        # A table of groups is taken to have moved along with the data.
        groups = os.path.normpath(Path(source, os.path.relpath(groups, spec.data.source)))
        if not Path(groups).exists():
            raise BadInput(f"the table of groups, {spec.data.groups}, is gone; put it back")
    moved = spec.data.model_copy(update={"source": source, "groups": groups})
    return spec.model_copy(update={"data": moved})


def _start_coordinator(folder: RunFolder, lock: int, ray: str | None) -> None:
    command = [sys.executable, "-P", "-m", coordinator.__name__, str(folder.path)]
    command += ["--lock", str(lock)]
    inherited = [lock]
    with ExitStack() as stack:
        if ray:
            command += [f"--ray={ray}"]
        else:
            entry = join_queue(folder.id)
            stack.callback(os.close, entry.descriptor)
            command += ["--entry", str(entry.path), str(entry.descriptor)]
            inherited.append(entry.descriptor)
        log = stack.enter_context(folder.log.open("ab"))
        subprocess.run(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("detach.py")), *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=inherited,
            start_new_session=True,
            # The coordinator's own arithmetic is small, and must not take cores from training.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            check=True,
        )
