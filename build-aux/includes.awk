# Names each #include that goes against the order of the folders in Makefile.am, and then fails:
#     awk -f build-aux/includes.awk Makefile.am src/*/*.[ch]

function complain(reason) {
    print FILENAME ":" FNR ": " $0 ": " reason
    failed = 1
}

NR == FNR {
    if ($1 == "include" && split($2, listed, "/") == 3 && listed[1] == "src")
        rank[listed[2]] = ++folders
    next
}

# A file in src/ itself is above every folder.
/^[ \t]*#[ \t]*include/ && split(FILENAME, own, "/") > 2 {
    split($0, words, /["<>]/)
    has_folder = split(words[2], header, "/") > 1
    if (!(own[2] in rank))
        complain("Makefile.am does not list " own[2])
    else if (words[2] ~ /(^|\/)\.\.?\//)
        complain("name a header by its path under src/")
    else if (has_folder && (header[1] in rank) && rank[header[1]] < rank[own[2]])
        complain(header[1] " comes before " own[2] " in Makefile.am")
}

END { exit failed }
