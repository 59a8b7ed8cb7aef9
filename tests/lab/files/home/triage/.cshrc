# Noise before every command's output, with no final newline, as site profiles often make.
echo "Loading site modules"
echo -n "Quota: 41% of 20G used"
