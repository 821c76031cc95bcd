"""Audio files as servers, phones and browsers write them."""

import io

import av
import numpy as np
import soundfile

from paperlib.audio import RATE

FORMATS = {  # a suffix's container and codec
    "wav": ("wav", "pcm_s16le"),
    "flac": ("flac", "flac"),
    "aiff": ("aiff", "pcm_s16be"),
    "mp3": ("mp3", "libmp3lame"),
    "ogg": ("ogg", "flac"),
    "opus": ("ogg", "libopus"),
    "m4a": ("ipod", "aac"),
    "aac": ("adts", "aac"),
    "webm": ("webm", "libopus"),
}


class Pipe(io.BytesIO):
    """A file in which a writer can't go back to fill in the length."""

    def seekable(self):
        return False


def sweep(seconds=2.0, rate=RATE):
    """A rising tone, so that no stretch of it could pass for another."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * (200 + 150 * time) * time)).astype(np.float32)


def encoded(suffix, wave, rate=RATE, piped=False, options=None, codec_options=None):
    """`wave` as FFmpeg writes it, to a file or to a pipe."""
    container, codec = FORMATS[suffix]
    if piped and suffix == "m4a":
        options = {"movflags": "empty_moov", "frag_duration": "500000"}
    with av.open(file := Pipe() if piped else io.BytesIO(), "w", container, options or {}) as media:
        track = media.add_stream(codec, rate, codec_options, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        media.mux([*track.encode(frame), *track.encode(None)])
    data = file.getvalue()
    if piped and suffix == "flac":  # so short a file is still in FFmpeg's buffer, and gets its length
        return data[:22] + bytes(20) + data[42:]
    return data


def written(samples, rate=RATE, subtype=None, format="WAV", **options):
    """`samples` as libsndfile writes them."""
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **options)
    return file.getvalue()


def with_size(wav, size):
    """A WAV whose data chunk states `size` bytes."""
    at = wav.index(b"data") + 4
    return wav[:at] + size.to_bytes(4, "little") + wav[at + 4 :]
