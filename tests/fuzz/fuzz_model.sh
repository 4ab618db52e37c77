# The header of the shipped model, and the same as the other architecture.
model=$(dirname "$0")/../../models/music.safetensors
tail -c +9 "$model" | head -c $(($(od -An -tu8 -N8 "$model"))) > shipped
sed 's/dual-path/paper-mlp/' shipped > paper
