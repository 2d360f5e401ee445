# Source this after setting a script's defaults: `--num-jobs 4` or `--num-jobs=4` then sets
# $num_jobs. The options are the variables that the script sets above that line with a comment, and
# --help prints that part of it. Other arguments stay in "$@".

fail() {
  echo "ERROR (${0##*/}) $*" >&2
  exit 1
}

# plain_paths <variable>...: makes sure that no tool takes their values for pipes or options.
plain_paths() {
  local name
  for name; do
    [[ ${!name} != *'|'* ]] || fail "--${name//_/-} cannot contain '|', which the tools take for a pipe"
    [[ ${!name} != -* ]] || printf -v "$name" %s "./${!name}"
  done
}

script_head() { sed -n '2,/parse_options\.sh/p' "$0" | sed '$d'; }

while [ $# -gt 0 ]; do
  case $1 in
    -h | --help)
      script_head | sed -nE -e 's/^# ?//p' -e 's/^([a-z_]+)=(.*  # .*)/  --\1 \2/p' |
        sed -E -e ':hyphen' -e 's/^(  --[a-z-]*)_/\1-/' -e 't hyphen'
      exit 0
      ;;
    --) shift && break ;;
    --*=*) option_flag=${1%%=*} option_value=${1#*=} && shift ;;
    --*)
      [ $# -ge 2 ] || fail "option $1 needs a value"
      option_flag=$1 option_value=$2 && shift 2
      ;;
    *) break ;;
  esac
  option_name=${option_flag#--} && option_name=${option_name//-/_}
  [[ $option_name =~ ^[a-z_]+$ && $(script_head | grep -c "^$option_name=.*  # ") -gt 0 ]] ||
    fail "unknown option '$option_flag'; --help lists them"
  if [[ ${!option_name} =~ ^(true|false)$ && ! $option_value =~ ^(true|false)$ ]]; then
    fail "bad value '$option_value' for $option_flag: expected true or false"
  elif [[ ${!option_name} =~ ^[0-9]+$ && ! $option_value =~ ^[0-9]+$ ]]; then
    fail "bad value '$option_value' for $option_flag: expected a whole number"
  fi
  printf -v "$option_name" %s "$option_value"
done
