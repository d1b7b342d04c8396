# Bash completion for flowrun. The flags come from the program's own help, so they never go stale.
# shellcheck shell=bash

_flowrun() {
  local current=$2 previous=$3 command=() words=
  local commands="check devices explain help info new plugin report schema submit"
  [[ $COMP_CWORD -gt 1 && " $commands " == *" ${COMP_WORDS[1]} "* ]] && command=("${COMP_WORDS[1]}")

  COMPREPLY=()
  case $previous in
    --backend) words="auto eigen opencl-cpu opencl-gpu" ;;
    --device) words=all ;;
    --memory | --runs | --set | --shard | --show | --timeout) ;;
    --out | --out-root | --trace) compopt -o default ;;
    plugin) words="new test" ;;
    *)
      if [[ $current == -* ]]; then
        words=$(flowrun "${command[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
      elif [[ ${command[0]} =~ ^(check|explain|submit|)$ ]]; then
        ((COMP_CWORD > 1)) || words=$commands
        compopt -o filenames -o plusdirs
        mapfile -t COMPREPLY < <(compgen -f -- "$current" | grep -E '\.ya?ml$')
      else
        compopt -o default
      fi
      ;;
  esac
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -F _flowrun flowrun
