"""A push in the terminal."""

from pipelines.results.publishing import PushResult
from pipelines.views.printing import facts, heading, next_steps, say
from pipelines.writing.text import harmless
from tokenizer_training.wording import byte_size


def print_push(result: PushResult) -> None:
    visibility = "private" if result.private else "public"
    if result.dry_run:
        heading(f"Would push to {result.repo_id}", "a dry run: nothing was sent")
    elif result.commit:
        heading(f"Pushed to {result.repo_id}", f"{visibility}, commit {result.commit[:7]}")
    else:
        heading(f"{result.repo_id} has all of this already", visibility)
    facts({one.name: byte_size(one.bytes) for one in result.files})
    if result.dry_run:
        heading("The card")
        print(harmless(result.card or ""), end="")
        return
    if result.card is None:
        say("The card on the Hub was kept, so its figures may be those of an earlier push.")
    say(result.url or "", wrap=False)
    is_model = result.kind == "model"
    use = ["generate", result.repo_id] if is_model else ["show", "Any text", "-t", result.repo_id]
    next_steps([use])
