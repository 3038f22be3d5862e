# Usage: zsh -f complete.zsh FOLDER LINE
# Types LINE and a tab into a shell that has FOLDER's completions, and prints what the line became.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath+=(${(q)1}); autoload compinit; compinit -u -d ~/dump; bindkey -e"
zpty -w shell 'show() { print -r "<<$BUFFER>>"; exit }; zle -N show; bindkey ^G show; PS1=${:-rea}dy'
zpty -r shell text '*ready*'
zpty -w -n shell "$2"$'\t\C-g'
zpty -r shell text '*<<*>>*'
print -r -- "${${text##*<<}%%>>*}"
