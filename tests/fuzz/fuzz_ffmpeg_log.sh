ffmpeg -v error -f lavfi -i sine=duration=1 -write_xing 0 -f mp3 -y sample
ffmpeg -hide_banner -loglevel level+info -i sample -f null - 2>good
ffmpeg -hide_banner -loglevel level+info -f mov -i sample -f null - 2>bad
rm sample
