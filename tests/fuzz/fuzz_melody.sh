#!/bin/sh
# Seeds for fuzz_melody.
printf '0.00,220.5\n0.01,-221\n0.02,0\n0.03,NaN\n' > plain.csv
printf '\357\273\277Take 3\r\n\r\nTime (ms);Pitch (Hz)\r\n0,5;1.046,5\r\n10;\r\n' > sheet.csv
printf ',frequency,time\n0,"220,5",0.5,"a, b"\n# end\n' > columns.csv
printf 'Time_s   F0_Hz\r 0.5 \t 220\r 1.25   --undefined--\r' > blanks.txt
