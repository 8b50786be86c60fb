#!/usr/bin/awk -f
# Reads the output of "lighttpd -p": see lighttpd-check. Block 0 is the global one, and of two
# blocks that apply to a request, the one with the higher number wins.

BEGIN {
    OURS = "//fcgilimit"
    NOT_DEBIANS = "/cgi-bin/ is not set up as by \"lighty-enable-mod cgi\": enable that, or use " \
                  "fcgilimit-by-hand"
    depth = 0
    open[0] = 0
    title[0] = "the main config"
}

function clash(message) {
    print "fcgilimit: " message ". See /usr/share/doc/fcgilimit/lighttpd.md" >"/dev/stderr"
    failed = 1
}

function starts_with(text, start) {
    return substr(text, 1, length(start)) == start
}

# What each URL that meets the condition starts with; "" if that is not plain to see.
function url_prefix(condition,    part) {
    split(condition, part, "\"")
    if (part[2] != "url")
        return ""
    if (part[3] ~ /=[=^]/)
        return part[4]
    if (part[3] !~ /=~/ || part[4] !~ /^\^/ || part[4] ~ /^[^(]*\||\)[^(]*\|/)
        return ""
    if (!match(part[4], /^\^[-_\/A-Za-z0-9]+[?*{]?/))
        return ""
    return substr(part[4], 2, RLENGTH - (substr(part[4], RLENGTH, 1) ~ /[?*{]/ ? 3 : 1))
}

function enter_block(number, condition,    parent, part) {
    parent = open[depth]
    open[++depth] = number
    title[number] = (parent ? title[parent] " > " : "") condition
    prefix[number] = url_prefix(condition) != "" ? url_prefix(condition) : prefix[parent]
    split(condition, part, "\"")
    host[number] = part[2] == "host" && part[3] ~ /==/ ? part[4] : host[parent]
    if (condition == "$HTTP[\"url\"] =^ \"/cgi-bin/\"" && !parent)
        cgi_bin = number
    if (condition == "$HTTP[\"url\"] =^ \"/fcgilimit/\"" && !parent)
        dashboard = number
}

function may_overlap(a, b) {
    return (starts_with(prefix[a], prefix[b]) || starts_with(prefix[b], prefix[a])) &&
           (host[a] == "" || host[b] == "" || host[a] == host[b])
}

/^ *(else )?\$.* \{$/ || /^ *else \{$/ { sub(/^ +/, ""); sub(/ \{$/, ""); condition = $0; next }
/^ *# block [0-9]+$/ { enter_block($3 + 0, condition); next }
/^ *\} # end of / { depth--; next }

/^ *[a-z][-_.A-Za-z0-9]* += / {
    option = $1
    indent = match($0, /[^ ]/) + 4
    is_set[open[depth], option] = 1
    if (option ~ /^auth\.backend/)
        sets_backend[open[depth]] = 1
    if (option ~ /^cgi\./ && option != "cgi.assign" && $3 !~ /disable/)
        cgi_option[open[depth]] = option
}
option == "server.modules" { modules = modules $0 }
/^ *"[^"]*" +=> / && match($0, /[^ ]/) == indent {
    split($0, quoted, "\"")
    value[open[depth], option, quoted[2]] = quoted[4]
    keys[open[depth], option] = keys[open[depth], option] quoted[2] "\n"
    if (option == "fastcgi.map-extensions" && quoted[4] == OURS)
        maps_to_us[open[depth]] = 1
}

function has(block, option, key) {
    return (block SUBSEP option SUBSEP key) in value
}

function check_keys(block,    key, i, count, runner) {
    runner = (block SUBSEP "cgi.assign") in is_set ? block : 0
    count = split(keys[block, "fastcgi.map-extensions"], key, "\n")
    for (i = 1; i < count; i++) {
        if (value[block, "fastcgi.map-extensions", key[i]] != OURS)
            continue
        if (has(runner, "cgi.assign", key[i]))
            continue
        if (block == cgi_bin)
            clash(NOT_DEBIANS)
        else
            clash(title[block] " gives \"" key[i] "\" to fcgilimit, but has no cgi.assign for it")
    }
    count = split(keys[0, "fastcgi.map-extensions"], key, "\n")
    for (i = 1; i < count && !has(block, "fastcgi.map-extensions", ""); i++) {
        if (value[0, "fastcgi.map-extensions", key[i]] != OURS &&
            !has(block, "fastcgi.map-extensions", key[i]))
            clash(title[block] " hides the main config's fastcgi.map-extensions for \"" key[i] \
                  "\": write +=, further down than that")
    }
}

function check_beside(block, other) {
    if (other in cgi_option)
        clash(title[other] " sets " cgi_option[other] ", which holds only for mod_cgi")
    if (other > block && (other SUBSEP "cgi.assign") in is_set &&
        !((other SUBSEP "fastcgi.map-extensions") in is_set))
        clash(title[other] " has a cgi.assign of its own, so it needs a fastcgi.map-extensions too")
    if ((other SUBSEP "fastcgi.server") in is_set && !has(other, "fastcgi.server", OURS))
        clash(title[other] " hides fcgilimit's worker: write fastcgi.server +=, after the snippet")
}

function check_mappings(    block, other) {
    for (block in maps_to_us) {
        check_keys(block + 0)
        for (other in title) {
            if (may_overlap(block, other) && !(dashboard && other + 0 == dashboard))
                check_beside(block + 0, other + 0)
        }
    }
    if (index(modules, "\"mod_cgi\"") && index(modules, "\"mod_cgi\"") < index(modules, "\"mod_fastcgi\""))
        clash("server.modules must have mod_fastcgi before mod_cgi, or nothing is limited")
}

# As Debian's own snippets do. The list has each module as often as it was added.
function site_puts_cgi_first(    rest) {
    rest = substr(modules, index(modules, "\"mod_cgi\""))
    return gsub(/"mod_fastcgi"/, "", rest) > (dashboard ? 1 : 0)
}

function check_cgi_bin(    other) {
    if (keys[cgi_bin, "cgi.assign"] != "\n" || value[cgi_bin, "cgi.assign", ""] != "" ||
        value[cgi_bin, "alias.url", "/cgi-bin/"] != "/usr/lib/cgi-bin/")
        clash(NOT_DEBIANS)
    for (other in title) {
        if (other + 0 > cgi_bin && may_overlap(cgi_bin, other) && (other SUBSEP "alias.url") in is_set &&
            !((other SUBSEP "cgi.assign") in is_set) &&
            !(has(other, "alias.url", "/cgi-bin/") && value[other, "alias.url", "/cgi-bin/"] == "/usr/lib/cgi-bin/"))
            clash(title[other] " may lead /cgi-bin/ to another folder: use fcgilimit-by-hand")
    }
    if (task == "cgi-bin" && has(0, "fastcgi.server", ".php") && !site_puts_cgi_first())
        clash("PHP's own server gets any .php file in /cgi-bin/: use fcgilimit-by-hand")
}

function check_dashboard(    other) {
    for (other in title) {
        if (other + 0 > dashboard && may_overlap(dashboard, other) && other in sets_backend)
            clash(title[other] " would replace the dashboard's password: move it above " \
                  "fcgilimit-status")
    }
}

# Only a streamed answer can be seen to break off. mod_deflate compresses no stream, though.
function may_stream() {
    return !((0 SUBSEP "server.stream-response-body") in is_set) &&
           !((cgi_bin SUBSEP "server.stream-response-body") in is_set) && !index(modules, "\"mod_deflate\"")
}

END {
    if (task == "mappings")
        check_mappings()
    else if (task == "dashboard")
        check_dashboard()
    else
        check_cgi_bin()
    if (failed)
        exit 1
    if (task == "plain-cgi-bin")
        print "cgi.assign := (\"\" => \"/usr/libexec/fcgilimit/fcgilimit.cgi\")"
    if (task ~ /cgi-bin/ && may_stream())
        print "server.stream-response-body = 1"
}
