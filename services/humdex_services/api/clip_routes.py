"""The route that returns a short audio clip of a song."""

from flask import Response, request

from humdex.library.backend import RecordingAccess
from humdex_services.api.access import Access
from humdex_services.api.context import RequestContext
from humdex_services.api.inputs import ClipParams
from humdex_services.api.operation import Operation
from humdex_services.api.responses import ANY_BYTES

_WAV_MEDIA_TYPE = "audio/wav"


def play_clip(context: RequestContext, song_id: str, params: ClipParams) -> Response:
    """Give up to ten seconds of a song as a WAV file: its recording, or else its melody as a tone."""
    clip = context.library.build_clip(
        song_id, params.reference, params.line, params.start_s, _get_recording_access(context, params)
    )
    media_type = request.accept_mimetypes.best_match([_WAV_MEDIA_TYPE, ANY_BYTES], _WAV_MEDIA_TYPE)
    return Response(clip.wav, mimetype=media_type, headers={"Humdex-Sound": clip.sound})


def _get_recording_access(context: RequestContext, params: ClipParams) -> RecordingAccess:
    """Return how much of the recording the clip may contain, given the caller and `params.sound`."""
    if params.sound == "melody":
        return "none"
    return "full" if context.is_owner else "guest"


OPERATIONS = (
    Operation(
        "GET", "/v1/songs/<song_id>/clip", Access.SEARCH, play_clip, ClipParams, media_type=_WAV_MEDIA_TYPE
    ),
)
