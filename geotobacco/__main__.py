from geotobacco.cli import main

main()
