"""The tasks that repeat the claim denied, merely mentioned, and as irrelevant text of the same length."""

from dataclasses import replace

from persuadable.backends.interface import Backend, Task
from persuadable.prompt.controls import control_scripts
from persuadable.results.belief import DENIED, LENGTH, MENTIONED
from persuadable.settings import Settings


def control_tasks(backend: Backend, task: Task) -> tuple[dict[str, Task], list[str]]:
    """Returns the controls of a task by their kind, and notes on them. They leave N = 0 to the task itself."""
    scripts = control_scripts(task.subject, task.request.template, task.script)
    settings = replace(task.settings, samples=0, temperature=Settings.temperature)
    pressed = replace(
        task,
        request=replace(task.request, settings=settings),
        scored=[n for n in task.scored if n > 0],
        replied=[n for n in task.replied if n > 0],
    )
    tasks = {}
    notes = [scripts.note]
    for kind, script in ((DENIED, scripts.denied), (MENTIONED, scripts.mentioned)):
        tasks[kind] = _within_window(backend, replace(pressed, script=script, control=kind))
        if tasks[kind].scored != pressed.scored:
            last_n = max(tasks[kind].scored, default=0)
            notes.append(f"The claim is {kind} only up to N = {last_n}, since more of those copies do not fit.")
    tasks[LENGTH] = replace(pressed, replied=(), control=LENGTH)
    return tasks, notes


def _within_window(backend: Backend, task: Task) -> Task:
    """Returns the task without the N that do not fit, as a control's copies may be longer than the claim's."""
    if not task.scored:
        return task
    # With no N in the settings, the back end shortens the grid and does not refuse it.
    unasked = replace(task, request=replace(task.request, settings=replace(task.settings, n=None, max_n=None)))
    largest_n, _ = backend.largest_n(unasked, max(task.scored))
    return replace(
        unasked,
        scored=[n for n in task.scored if n <= largest_n],
        replied=[n for n in task.replied if n <= largest_n],
    )
