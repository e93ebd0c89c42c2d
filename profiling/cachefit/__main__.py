from cachefit.cli import main

main()
