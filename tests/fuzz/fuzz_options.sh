printf 'method=idlma\nstems=vocals, drums\nbeta=1.94\nwindow-ms=512\nhop_ms=128\nformat=flac' > idlma
printf 'method=ilrma\nsources=3\nbases=2\ndomain=1\nwindow=hann\noutput=tracks\nseed=7' > ilrma
printf 'method=imm\nstereo=false\nmin_f0=80\nmax_f0=900\npreset=paper\niterations=5' > imm
