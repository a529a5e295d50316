"""Drive a window from its plan to its prompt, with functions in place of a memory."""

from biomem.prompt.window._window import Limits, Need, finish, plan


def fit(messages, *, standing=None, recall=None, handle=None, **limits):
    ids = [handle(i) for i in range(len(messages))] if handle else ()
    planned, texts = plan(messages, Limits(standing=standing is not None, **limits), ids), {}
    while isinstance(step := finish(planned, texts), Need):
        source = standing if step.kind == "standing" else recall
        texts[step] = source(step.limit, step.shown) if source else ""
    return step
