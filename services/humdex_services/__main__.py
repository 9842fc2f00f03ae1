from humdex_services.main import main

main()
