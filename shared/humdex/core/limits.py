"""Input limits. Input that exceeds one is rejected with a message that states it."""

MAX_AUDIO_FILE_BYTES = 16 * 2**30
MAX_RECORDING_S = 6 * 3600
# The solo tracker buffers all its audio, so a longer hum is rejected and a longer ring tone is read as a mix.
MAX_SOLO_S = 600
MAX_NOTATION_FILE_BYTES = 16 * 2**20
MAX_NOTATION_S = 2 * 3600
# Index size is proportional to duration, so the total duration of a file's lines is limited to
# NOTATION_BASE_S + NOTATION_NOTE_S * note count.
# Ring tones average 0.4 s a note, and the lines of MIDI files, with their rests, 0.9 s.
NOTATION_BASE_S = 12 * 3600
NOTATION_NOTE_S = 3
MAX_NOTATION_TOTAL_S = 1000 * 3600
MAX_ABC_TUNE_CHARS = 1_000_000
MAX_ABC_TUNE_EVENTS = 100_000  # Notes, rests and bar lines, with repeats expanded.
MAX_TUNEBOOK_CPU_S = 300
MAX_TABLE_BYTES = 256 * 2**20
MAX_TEXT_CHARS = 500
MAX_LYRICS_CHARS = 20_000
MAX_CUE_SHEET_BYTES = 256 * 2**10  # A CD's 99 tracks take under 30 kB.
MAX_TRACKS = 2000
MAX_QUERY_S = 60
MAX_TAKES = 4
# The recorded durations at which a live search runs a partial query. Later queries cost more and gain less.
PARTIAL_QUERY_DURATIONS_S = (*(tenths / 10 for tenths in range(25, 80, 5)), *map(float, range(8, 21)))
MAX_EXCLUDED_SONGS = 20
MAX_HINT_WORDS = 32
MAX_RESULTS = 100
CLIP_S = 10  # The duration of a playback clip.
