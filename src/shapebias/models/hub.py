"""Keeps a download from the Hugging Face hub from waiting for ever."""

from shapebias.common.errors import UserError, first_line

ANSWER_SECONDS = 30


def is_cached(repository: str, file: str) -> bool:
    """Return whether the local cache has a file of a hub model, or knows that there is none."""
    import huggingface_hub as hub

    return hub.try_to_load_from_cache(repository, file) is not None


def check_answers(repository: str) -> None:
    """Raise a `UserError` unless the hub answers soon, as some downloads have no time limit."""
    import huggingface_hub as hub

    if hub.constants.HF_HUB_OFFLINE:
        raise UserError(
            f"{repository} has not been downloaded, and the hub is offline here. On a machine with "
            "a network, and without HF_HUB_OFFLINE, run `shapebias run downloads --cores 1`."
        )
    try:
        # The hub's own client trusts the same proxies and certificates as the download will.
        hub.get_session().head(hub.hf_hub_url(repository, "config.json"), timeout=ANSWER_SECONDS)
    except Exception as error:  # Its library, and so its types of error, depend on the version.
        cause = first_line(error)
        if "timed out" in cause:
            cause = f"no answer in {ANSWER_SECONDS} s"
        raise UserError(
            f"{repository} has not been downloaded, and the hub at {hub.constants.ENDPOINT} cannot "
            f"be reached ({cause}). Run this once on a machine with a network."
        ) from error
