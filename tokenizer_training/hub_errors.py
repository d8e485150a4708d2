"""One clear message for each way in which a download from the Hub fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from tokenizer_training.errors import UserError


@contextmanager
def hub_errors_explained(name: str, kind: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    try:
        yield
    except errors.HFValidationError:
        raise UserError(f"{name} is not a name that a {kind} on the Hub can have.") from None
    except errors.GatedRepoError:
        raise UserError(
            f"{name} is gated. Accept its terms on the Hub, and log in with `hf auth login`."
        ) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            raise UserError(
                f"{name}: the Hub has no such {kind}, or it is private. "
                "Check the name, or log in with `hf auth login`."
            ) from None
        raise UserError(
            f"{name}: the Hub answered with status {status}. Try again later."
        ) from None
    except Exception as error:
        if not is_connection_error(error):
            raise
        reason = (
            "HF_HUB_OFFLINE is set, and there is no stored copy. Unset it"
            if constants.HF_HUB_OFFLINE
            else f"the Hub at {constants.ENDPOINT} cannot be reached. Check the connection"
        )
        raise UserError(f"{name}: {reason}, or give a local path.") from None


def is_connection_error(error: Exception) -> bool:
    from huggingface_hub.errors import LocalEntryNotFoundError

    # The client's transport errors belong to whichever HTTP library it is built on.
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or isinstance(error, ConnectionError | LocalEntryNotFoundError)
