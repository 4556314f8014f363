def group(leaders):
    return range(len(leaders))
