# bash completion for fcgilimit(8)
# shellcheck shell=bash

# Offers those of the words that begin with what has been typed. They may come from a config,
# so they are kept from compgen -W, which would expand them.
_fcgilimit_offer() {
    local word
    for word; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
}

_fcgilimit_offer_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$cur")
}

# Offers the names in the config that a sed script prints.
_fcgilimit_offer_from_config() {
    local names
    mapfile -t names < <(sed -nE "$1" -- "${config/#\~\//$HOME/}" 2>/dev/null | sort -u)
    _fcgilimit_offer "${names[@]}"
}

_fcgilimit_offer_limits() {
    _fcgilimit_offer_from_config 's/^\s*\[\s*limit\s+([[:alnum:]_.-]+).*/\1/Ip'
}

_fcgilimit_offer_plans() {
    _fcgilimit_offer_from_config 's/^\s*(\[\s*plan\s+|rate\.)([[:alnum:]_.-]+).*/\2/Ip'
}

_fcgilimit_offer_options() {
    case $1 in
    '') _fcgilimit_offer --version ;;
    serve) _fcgilimit_offer --listen ;;
    replay) _fcgilimit_offer --each --json ;;
    explain) _fcgilimit_offer --ip --header --json ;;
    status) _fcgilimit_offer --json --check ;;
    top | show | bans | 'key list') _fcgilimit_offer --json ;;
    reset) _fcgilimit_offer --limit --json ;;
    ban) _fcgilimit_offer --for ;;
    'key add') _fcgilimit_offer --plan --stdin ;;
    take) _fcgilimit_offer --cost --wait ;;
    esac
    _fcgilimit_offer --config --help
}

# The command, and how many arguments it already has.
_fcgilimit_offer_arguments() {
    case $1:$2 in
    :0)
        _fcgilimit_offer check serve replay explain status top metrics show reset ban unban bans \
            key take backup
        ;;
    key:0) _fcgilimit_offer add list plan revoke ;;
    'key plan:1') _fcgilimit_offer_plans ;;
    take:0) _fcgilimit_offer_limits ;;
    explain:0) _fcgilimit_offer GET HEAD POST PUT PATCH DELETE OPTIONS ;;
    replay:* | backup:0) _fcgilimit_offer_files ;;
    esac
}

_fcgilimit() {
    local cur=${COMP_WORDS[COMP_CWORD]} config=${FCGILIMIT_CONFIG:-/etc/fcgilimit.ini}
    local word command='' arguments=0 option=''
    COMPREPLY=()
    # bash makes three words of --option=value.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        case $option:$word in
        ?*:=) ;;
        -c:* | --config:*) config=$word option='' ;;
        ?*:*) option='' ;;
        :-[cH] | :--config | :--listen | :--ip | :--header | :--limit | :--for | :--plan | :--cost)
            option=$word
            ;;
        :-*) ;;
        *)
            case $command in
            '' | key) command=${command:+key }$word ;;
            *) arguments=$((arguments + 1)) ;;
            esac
            ;;
        esac
    done
    [[ -z $option || $cur != = ]] || cur=''
    case $option:$cur in
    -c:* | --config:* | --listen:*) _fcgilimit_offer_files ;;
    --limit:*) _fcgilimit_offer_limits ;;
    --plan:*) _fcgilimit_offer_plans ;;
    --for:*) _fcgilimit_offer 15min 1h 1d ;;
    :-*) _fcgilimit_offer_options "$command" ;;
    :*) _fcgilimit_offer_arguments "$command" "$arguments" ;;
    esac
}

complete -F _fcgilimit fcgilimit
