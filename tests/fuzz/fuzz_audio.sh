# One tiny file of each kind that is read.
ffmpeg -v error -y -f lavfi -i sine=sample_rate=8000:duration=0.01 -ac 2 s16.wav \
    -c:a pcm_s24le s24.wav -c:a pcm_s32le s32.wav -c:a pcm_f64le f64.wav -rf64 always rf64.wav \
    a.flac a.aiff a.au a.w64 a.caf a.opus a.mp3 a.m4a a.avi -movflags empty_moov fragments.m4a
