# The header of the shipped model, and the same as the other architecture.
model=$(dirname "$0")/../../models/music.safetensors
tail -c +9 "$model" | head -c $(($(od -An -tu8 -N8 "$model"))) > shipped
sed 's/dual-path/paper-mlp/' shipped > paper
# The start of a Demucs file's.
cat > demucs <<'END'
{"__metadata__":{"klass":"demucs.htdemucs.HTDemucs","args":"[]","kwargs":"{\"sources\":[\"a\",\"b\"],\"channels\":8,\"depth\":1,\"nfft\":64,\"t_heads\":2,\"segment\":{\"numerator\":1,\"denominator\":9}}"},
"freq_emb.embedding.weight":{"dtype":"F16","shape":[8,8],"data_offsets":[0,128]}}
END
